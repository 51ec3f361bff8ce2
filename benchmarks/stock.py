"""IP-SLT assembled from stock fairseq modules, as one would write it from the paper. It shares no code with ours.

It is the reference of the float64 parity test, and the baseline of the timings. Tensors are time first.
"""

import math

import torch
import torch.nn.functional as F
from fairseq.criterions import FairseqCriterion
from fairseq.data import Dictionary
from fairseq.logging import metrics
from fairseq.models import FairseqEncoder, FairseqEncoderDecoderModel
from fairseq.models.transformer import TransformerConfig, TransformerDecoderBase, TransformerEncoderBase
from fairseq.models.transformer.transformer_config import DecoderConfig, EncDecBaseConfig
from fairseq.modules import MultiheadAttention
from fairseq.modules.transformer_layer import TransformerEncoderLayerBase
from torch import Tensor, nn

PAD = 1


def sinusoids(length: int, width: int) -> Tensor:
    half = width // 2
    rates = torch.exp(torch.arange(half, dtype=torch.float64) * -math.log(10000) / (half - 1))
    angles = torch.outer(torch.arange(length, dtype=torch.float64), rates)
    return torch.cat([angles.sin(), angles.cos()], 1)


class StockRefinementLayer(TransformerEncoderLayerBase):
    def __init__(self, cfg: TransformerConfig) -> None:
        super().__init__(cfg)
        self.cross_attn = MultiheadAttention(
            self.embed_dim, cfg.encoder.attention_heads, encoder_decoder_attention=True
        )

    def forward(self, x: Tensor, prototype: Tensor, padding: Tensor, beta: float, drop_net: bool) -> Tensor:
        own, _ = self.self_attn(x, x, x, key_padding_mask=padding, need_weights=False)
        cross, _ = self.cross_attn(x, prototype, prototype, key_padding_mask=padding, need_weights=False)
        share = float(torch.rand(()) < beta) if drop_net else beta
        x = self.self_attn_layer_norm(x + self.dropout_module(share * own + (1 - share) * cross))
        inner = self.activation_dropout_module(self.activation_fn(self.fc1(x)))
        return self.final_layer_norm(x + self.dropout_module(self.fc2(inner)))


class StockEncoder(FairseqEncoder):
    reorder_encoder_out = TransformerEncoderBase.reorder_encoder_out

    def __init__(self, cfg: TransformerConfig, feature_width: int, iterations: int, beta: float) -> None:
        super().__init__(None)
        self.projection = nn.Linear(feature_width, cfg.encoder.embed_dim)
        self.register_buffer("positions", sinusoids(8192, cfg.encoder.embed_dim).to(torch.get_default_dtype()), False)
        self.dropout = nn.Dropout(cfg.dropout)
        self.first = nn.ModuleList(TransformerEncoderLayerBase(cfg) for _ in range(cfg.encoder.layers))
        self.refine = nn.ModuleList(StockRefinementLayer(cfg) for _ in range(cfg.encoder.layers))
        self.iterations, self.beta = iterations, beta

    def prototypes(self, src_tokens: Tensor, src_lengths: Tensor) -> list[dict]:
        frames = src_tokens.size(1)
        padding = torch.arange(frames, device=src_tokens.device) >= src_lengths[:, None]
        features = self.dropout(self.projection(src_tokens) + self.positions[:frames]).transpose(0, 1)
        x = features
        for layer in self.first:
            x = layer(x, padding)
        prototypes = [x]
        for _ in range(self.iterations):
            x = features
            for layer in self.refine:
                x = layer(x, prototypes[-1], padding, self.beta, self.training)
            prototypes.append(x)
        unused = {name: [] for name in ("encoder_embedding", "encoder_states", "src_tokens", "src_lengths")}
        return [{"encoder_out": [x], "encoder_padding_mask": [padding], **unused} for x in prototypes]

    def forward(self, src_tokens: Tensor, src_lengths: Tensor) -> dict:
        return self.prototypes(src_tokens, src_lengths)[-1]


class StockDecoder(TransformerDecoderBase):
    def __init__(self, cfg: TransformerConfig, dictionary: Dictionary) -> None:
        width = cfg.decoder.embed_dim
        embedding = nn.Embedding(len(dictionary), width, PAD)
        nn.init.normal_(embedding.weight, std=width**-0.5)
        super().__init__(cfg, dictionary, embedding)
        # fairseq counts positions from PAD + 1, and its own table is only as exact as float32.
        table = F.pad(sinusoids(cfg.max_target_positions, width), (0, 0, PAD + 1, 0))
        self.embed_positions.weights = table.to(torch.get_default_dtype())
        for layer in self.layers:
            layer.need_attn = False

    def forward(self, *args, **kwargs) -> tuple:
        return super().forward(*args, **kwargs, alignment_layer=-1)  # spares it the attention weights


class StockIPSLT(FairseqEncoderDecoderModel):
    def __init__(
        self,
        dictionary: Dictionary,
        feature_width: int,
        width: int = 512,
        ffn_width: int = 2048,
        heads: int = 8,
        layers: int = 3,
        dropout: float = 0.1,
        iterations: int = 3,
        beta: float = 0.5,
    ) -> None:
        sizes = {"embed_dim": width, "ffn_embed_dim": ffn_width, "attention_heads": heads, "layers": layers}
        cfg = TransformerConfig(
            encoder=EncDecBaseConfig(**sizes),
            decoder=DecoderConfig(**sizes, input_dim=width, output_dim=width),
            dropout=dropout,
            activation_dropout=dropout,
            share_decoder_input_output_embed=True,
        )
        super().__init__(StockEncoder(cfg, feature_width, iterations, beta), StockDecoder(cfg, dictionary))
        self.first_decoder = StockDecoder(cfg, dictionary)

    def forward(self, src_tokens: Tensor, src_lengths: Tensor, prev_output_tokens: Tensor) -> list[Tensor]:
        """U^0..U^K, each (B, L, V)."""
        first, *refined = self.encoder.prototypes(src_tokens, src_lengths)
        passes = [(self.first_decoder, first)] + [(self.decoder, prototype) for prototype in refined]
        return [decoder(prev_output_tokens, encoder_out=prototype)[0] for decoder, prototype in passes]


def stock_loss(logits: list[Tensor], target: Tensor, weight: float = 15) -> Tensor:
    log_probs = [each.log_softmax(-1, dtype=torch.promote_types(each.dtype, torch.float32)) for each in logits]
    loss = sum(
        F.nll_loss(each.flatten(0, 1), target.flatten(), ignore_index=PAD, reduction="sum")
        for each in (log_probs[0], log_probs[-1])
    )
    real = target != PAD
    for student in log_probs[1:-1]:
        per_token = F.kl_div(student, log_probs[-1].detach(), reduction="none", log_target=True).sum(-1)
        loss = loss + weight * ((per_token * real).sum(1) / real.sum(1)).sum()
    return loss


class StockCriterion(FairseqCriterion):
    bf16 = False

    def forward(self, model: StockIPSLT, sample: dict) -> tuple:
        if self.bf16:
            with torch.autocast(sample["target"].device.type, torch.bfloat16):
                logits = model(**sample["net_input"])
        else:
            logits = model(**sample["net_input"])
        loss = stock_loss(logits, sample["target"])
        counts = {name: sample[name] for name in ("ntokens", "nsentences")}
        return loss, sample["ntokens"], {"loss": loss.detach(), **counts}

    @staticmethod
    def reduce_metrics(logging_outputs: list[dict]) -> None:
        tokens = sum(output["ntokens"] for output in logging_outputs)
        metrics.log_scalar("loss", sum(output["loss"] for output in logging_outputs) / tokens, tokens)
