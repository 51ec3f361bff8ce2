"""Random clips with the lengths of PHOENIX-2014T: 115 frames on average, about 14 words, 2,900 types."""

from dataclasses import dataclass

import numpy as np
import torch

TYPES = 2900
CORPUS_CLIPS = 7096
PAD, EOS = 1, 2


@dataclass(frozen=True)
class Workload:
    mean_steps: int
    width: int = 1024
    mean_words: int = 14

    def batches(self, clips: int, count: int) -> list[dict]:
        """Sorts a corpus by length into batches, as fairseq does, and takes `count` of them from short to long."""
        rng = np.random.default_rng(0)
        relative = np.sort(rng.gamma(5.5, 1 / 5.5, CORPUS_CLIPS))
        # Even within a bucket lengths differ a little, and sentences a lot.
        relative *= rng.uniform(0.95, 1.05, CORPUS_CLIPS)
        steps = (relative * self.mean_steps).round().clip(1).astype(int)
        words = (relative * self.mean_words * rng.normal(1, 0.17, CORPUS_CLIPS)).round().clip(1).astype(int)
        starts = ((np.arange(count) + 0.5) / count * (CORPUS_CLIPS - clips)).astype(int)
        return [self._batch(steps[start : start + clips], words[start : start + clips], rng) for start in starts]

    def _batch(self, steps: np.ndarray, words: np.ndarray, rng: np.random.Generator) -> dict:
        features = rng.standard_normal((len(steps), steps.max(), self.width), np.float32)
        previous, target = np.full((2, len(words), words.max() + 1), PAD)
        for row, length in enumerate(words):
            sentence = rng.integers(4, TYPES, length).tolist()
            previous[row, : length + 1], target[row, : length + 1] = [EOS, *sentence], [*sentence, EOS]
        inputs = {"src_tokens": features, "src_lengths": steps, "prev_output_tokens": previous}
        return {
            "net_input": {name: torch.tensor(value) for name, value in inputs.items()},
            "target": torch.tensor(target),
            "ntokens": int(words.sum()) + len(words),
            "nsentences": len(words),
        }


WORKLOADS = {
    "downsampled": Workload(29),
    "frame rate": Workload(115),
    "10x frame rate": Workload(1150),
    "tiny": Workload(8, width=64),
}
