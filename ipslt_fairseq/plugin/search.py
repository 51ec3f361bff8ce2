"""The network as fairseq's beam search expects it: an encoder, and a decoder that goes one token at a time."""

from typing import Any, NamedTuple

import torch
from fairseq.models import FairseqEncoder, FairseqIncrementalDecoder
from torch import Tensor

from ..network.ipslt import IPSLT
from ..network.layers import Context


class Encoded(NamedTuple):
    prototype: list[Context]  # once for each clip, however many beams read it
    beams: int = 0  # until the search has said


class SearchEncoder(FairseqEncoder):
    def __init__(self, network: IPSLT) -> None:
        super().__init__(None)
        object.__setattr__(self, "network", network)  # not as a submodule, or checkpoints would hold it twice
        self.iterations: int | None = None

    @torch.inference_mode()
    def forward(self, src_tokens: Tensor, src_lengths: Tensor) -> Encoded:
        prototypes, layout = self.network.prototypes(src_tokens, src_lengths, self.iterations)
        return Encoded(self.network.decoder2.read(prototypes[-1], layout))

    def reorder_encoder_out(self, encoded: Encoded, new_order: Tensor) -> Encoded:
        """The search first repeats each clip for its beams, and after that only ever drops finished clips."""
        prototype, beams = encoded
        clips = len(prototype[0].keys_values)
        if not beams:
            return Encoded(prototype, len(new_order) // clips)
        if len(new_order) == clips * beams:
            return encoded
        unfinished = new_order[::beams] // beams
        return Encoded([context.select(unfinished) for context in prototype], beams)


class SearchDecoder(FairseqIncrementalDecoder):
    def __init__(self, network: IPSLT) -> None:
        super().__init__(None)
        object.__setattr__(self, "network", network)

    def forward(self, tokens: Tensor, encoder_out: Encoded, incremental_state: dict[str, Any]) -> tuple[Tensor, None]:
        past = incremental_state.get("past", [])
        with torch.inference_mode():
            logits, incremental_state["past"] = self.network.decoder2.step(tokens, encoder_out.prototype, past)
        return logits[:, None].clone(), None  # an ordinary tensor again, which the search may change

    def reorder_incremental_state_scripting(self, incremental_state: dict[str, Any], new_order: Tensor) -> None:
        incremental_state["past"] = [context.select(new_order) for context in incremental_state["past"]]
