"""Whether a difference between two systems is more than the luck of the test sentences."""

from collections.abc import Sequence
from statistics import fmean

from .conventions import CONVENTIONS
from .metrics import build_metric


def paired_bootstrap(
    system_runs: Sequence[Sequence[str]],
    baseline_runs: Sequence[Sequence[str]],
    references: Sequence[str],
    convention: str,
    metric: str,
    samples: int = 1000,
    seed: int = 0,
) -> float:
    """The two-sided p-value of the difference between two means over runs; a run is one seed's hypotheses.

    Sentences are resampled, the same ones for every run. Runs are not, so luck in training is not accounted for.
    """
    import numpy as np  # spares `ipslt --help`

    measure = build_metric(metric, CONVENTIONS[convention])
    system, baseline = (
        [np.array(measure.counts(run, references), dtype=float) for run in runs]  # each sentences x counts
        for runs in (system_runs, baseline_runs)
    )

    def difference(times_drawn: np.ndarray) -> float:
        ours, theirs = (
            fmean(measure.compute((times_drawn @ run).tolist()) for run in runs) for runs in (system, baseline)
        )
        return ours - theirs

    size, random = len(references), np.random.default_rng(seed)
    observed = difference(np.ones(size))
    resampled = (difference(np.bincount(random.integers(size, size=size), minlength=size)) for _ in range(samples))
    # Shifted by the observed difference, the resampled ones show what chance alone would give.
    as_extreme = sum(abs(value - observed) >= abs(observed) - 1e-9 for value in resampled)
    return (as_extreme + 1) / (samples + 1)
