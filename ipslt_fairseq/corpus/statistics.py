"""Mean and standard deviation of each channel, gathered clip by clip."""

import numpy as np

_BLOCK = 1 << 16  # values at a time: they stay in the processor's cache


class Statistics:
    def __init__(self, width: int) -> None:
        self._count = 0
        self._origin, self._sum, self._squares = np.zeros((3, width))

    def add(self, features: np.ndarray) -> None:
        if not self._count:  # sums around a typical value keep a small spread on a large offset
            self._origin = features[0].astype(np.float64)
        self._count += len(features)
        step = _BLOCK // features.shape[1]
        for start in range(0, len(features), step):
            block = features[start : start + step].astype(np.float64)
            block -= self._origin
            self._sum += block.sum(axis=0)
            self._squares += np.einsum("tc,tc->c", block, block)

    def mean_and_std(self) -> tuple[np.ndarray, np.ndarray]:
        """A channel that is constant, to within rounding, gets a deviation of 1."""
        shift = self._sum / self._count
        mean, std = self._origin + shift, np.sqrt(np.maximum(self._squares / self._count - shift**2, 0))
        float32 = np.finfo(np.float32)
        return mean, np.where(std > float32.eps * abs(mean) + float32.tiny, std, 1)
