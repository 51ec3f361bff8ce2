"""What a model remembers of its training corpus: all it needs to read clips and write sentences without it."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

from ..errors import InputError
from .extractor import describe_extractor
from .store import DataFolder, Split
from .vocabulary import Vocabulary

NORMALIZATIONS = ("corpus", "clip", "whiten", "none")
STATISTICS = ("mean", "scale")
WHITENING_CLIPS = 2000
WHITENING_FLOOR = 0.01  # directions that vary less than this share of a channel are mostly noise


@dataclass(frozen=True, eq=False)
class Profile:
    vocabulary: Vocabulary
    mean: np.ndarray  # (width,)
    scale: np.ndarray  # (width,), or (width, width) to whiten
    normalization: str
    convention: str
    extractor: dict[str, Any] | None
    max_tokens: int  # where decoding gives up on a sentence
    glosses: list[str]

    @classmethod
    def of(cls, data: DataFolder, normalization: str) -> "Profile":
        train = data.split("train")
        longest = max(len(data.vocabulary.encode(text)) for text in sorted(train.texts, key=len)[-100:])
        glosses = sorted({gloss for sentence in train.glosses for gloss in sentence.split()})
        scale = _whitening(train, data.std) if normalization == "whiten" else 1 / data.std
        return cls(
            data.vocabulary, data.mean, scale, normalization, data.convention, data.extractor, 2 * longest + 10, glosses
        )

    @property
    def width(self) -> int:
        return len(self.mean)

    def normalize(self, features: np.ndarray) -> np.ndarray:
        features = features.astype(np.float32, copy=False)
        if self.normalization == "none":
            return features
        if self.normalization == "corpus":
            return (features - self.mean) * self.scale
        centred = features - features.mean(0)
        if self.normalization == "whiten":  # by torch, as numpy's threads would fight with training's
            centred = (torch.from_numpy(centred) @ torch.from_numpy(self.scale)).numpy()
        else:
            centred *= self.scale
        return centred / (centred.std(0) + 0.1)

    def check_features(self, origin: object, width: int, extractor: dict[str, Any] | None) -> None:
        if extractor and self.extractor and extractor["fingerprint"] != self.extractor["fingerprint"]:
            raise InputError(
                f"{origin} was extracted by {describe_extractor(extractor)}, but the model was trained on "
                f"{describe_extractor(self.extractor)}; extract it with that one"
            )
        if width != self.width:
            raise InputError(
                f"{origin} has {width} values per frame, but the model was trained on {self.width}; "
                "use the same kind of features as in training"
            )

    def check_data(self, data: DataFolder) -> None:
        self.check_features(data.path, data.width, data.extractor)
        if data.vocabulary != self.vocabulary:
            raise InputError(
                f"the vocabulary of {data.path} ({len(data.vocabulary)} pieces) is not the model's "
                f"({len(self.vocabulary)} pieces); use the data folder that it was trained on, "
                "or train on this one with --finetune-from-model and a new --save-dir"
            )

    def matches(self, other: "Profile") -> bool:
        """Whether two models read and write alike, as they must to be averaged or to decode together."""
        return (
            (self.vocabulary, self.normalization) == (other.vocabulary, other.normalization)
            and self.scale.shape == other.scale.shape
            and np.allclose(self.mean, other.mean)
            and np.allclose(self.scale, other.scale, atol=1e-4 * np.abs(self.scale).max())
        )

    def to_plain(self) -> dict[str, Any]:
        """Bytes, tensors and JSON values: what `torch.load(weights_only=True)` takes."""
        tensors = {name: torch.tensor(getattr(self, name)) for name in STATISTICS}
        return vars(self) | tensors | {"vocabulary": self.vocabulary.proto}

    @classmethod
    def from_plain(cls, values: dict[str, Any]) -> "Profile":
        arrays: dict[str, Any] = {name: values[name].numpy().copy() for name in STATISTICS}
        return cls(**{**values, **arrays, "vocabulary": Vocabulary(values["vocabulary"])})


def _whitening(train: Split, std: np.ndarray) -> np.ndarray:
    """The matrix that evens out how much a clip varies in each direction, while moving the channels least (ZCA).

    Landmarks mostly move together. This brings out their small differences, such as the shape of a hand.
    """
    covariance, frames = np.zeros((len(std), len(std))), 0
    for index in range(0, len(train), -(-len(train) // WHITENING_CLIPS)):
        clip = train.features(index) / std.astype(np.float64)
        clip -= clip.mean(0)
        covariance += clip.T @ clip
        frames += len(clip)
    variances, directions = np.linalg.eigh(covariance / frames)
    whitening = directions / np.sqrt(variances.clip(0) + WHITENING_FLOOR) @ directions.T
    return (whitening / std[:, None]).astype(np.float32)
