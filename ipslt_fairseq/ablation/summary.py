"""An ablation's table and plot. The first variant is the baseline."""

from dataclasses import dataclass
from pathlib import Path
from statistics import mean, stdev

from matplotlib.figure import Figure

from ..atomic import new_file
from ..scoring import paired_bootstrap, score


@dataclass(frozen=True)
class Row:
    variant: str
    seeds: list[float]
    by_iteration: list[float]  # means over the seeds
    p_value: float | None


def compare(
    sentences: dict[str, list[list[list[str]]]], references: list[str], convention: str, metric: str
) -> list[Row]:
    """sentences: variant -> seed -> iteration -> clip."""
    finals = {variant: [stages[-1] for stages in seeds] for variant, seeds in sentences.items()}
    baseline = next(iter(finals.values()))
    rows: list[Row] = []
    for variant, seeds in sentences.items():
        scores = [[score(stage, references, convention).values[metric] for stage in stages] for stages in seeds]
        p_value = paired_bootstrap(finals[variant], baseline, references, convention, metric) if rows else None
        rows.append(Row(variant, [each[-1] for each in scores], list(map(mean, zip(*scores, strict=True))), p_value))
    return rows


def table(rows: list[Row], metric: str) -> str:
    lines = [f"| variant | {metric} | sd | seeds | difference | p | by iteration |", "|---" * 7 + "|"]
    for row in rows:
        cells = [
            row.variant,
            f"{mean(row.seeds):.2f}",
            f"{stdev(row.seeds):.2f}" if len(row.seeds) > 1 else "",
            " ".join(f"{value:.2f}" for value in row.seeds),
            "" if row.p_value is None else f"{mean(row.seeds) - mean(rows[0].seeds):+.2f}",
            "" if row.p_value is None else f"{row.p_value:.3f}",
            " ".join(f"{value:.2f}" for value in row.by_iteration) if len(row.by_iteration) > 1 else "",
        ]
        lines.append(f"| {' | '.join(cells)} |")
    return "\n".join(lines) + "\n"


def plot(rows: list[Row], label: str, path: Path) -> None:
    figure = Figure(figsize=(7, 1.2 + 0.35 * len(rows)), layout="constrained")
    axes = figure.subplots()
    axes.axvline(mean(rows[0].seeds), color="0.7", linewidth=1)
    for place, row in enumerate(rows):
        axes.plot(row.seeds, [place] * len(row.seeds), "o", color="C0", alpha=0.45)
        axes.plot(mean(row.seeds), place, "|", color="C3", markersize=16, markeredgewidth=2)
    axes.set_yticks(range(len(rows)), [row.variant for row in rows])
    axes.set(xlabel=f"{label}: each seed, and their mean", ylim=(len(rows) - 0.5, -0.5))
    with new_file(path) as draft:
        figure.savefig(draft, dpi=120)
