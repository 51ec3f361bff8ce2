"""The metrics. Each turns a sentence into a row of counts, and a sum of such rows into a score.

sacrebleu is imported on first use, which spares the commands that score nothing.
"""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from rapidfuzz.distance import LCSseq, Levenshtein

from .conventions import CONVENTIONS, Convention

METRICS = ("bleu1", "bleu2", "bleu3", "bleu4", "rouge_l", "chrf", "wer")
LABELS = dict(zip(METRICS, ("BLEU-1", "BLEU-2", "BLEU-3", "BLEU-4", "ROUGE-L", "chrF", "WER"), strict=True))
ROUGE_BETA = 1.2

Counts = Sequence[float]


@dataclass(frozen=True)
class Scores:
    values: dict[str, float]  # percentages, by the names in METRICS
    signature: str

    def __str__(self) -> str:
        figures = "  ".join(f"{LABELS[name]} {value:.2f}" for name, value in self.values.items())
        return f"{figures}  ({self.signature})"


@dataclass(frozen=True)
class Metric:
    count: Callable[[str, str], Counts]  # of one prepared hypothesis and its reference
    compute: Callable[[Counts], float]  # from the counts of any number of sentences, summed
    prepare: Callable[[str, str], tuple[str, str]]

    def counts(self, hypotheses: Sequence[str], references: Sequence[str]) -> list[Counts]:
        return [self.count(*self.prepare(*pair)) for pair in zip(hypotheses, references, strict=True)]


def score(hypotheses: Sequence[str], references: Sequence[str], convention: str) -> Scores:
    """Every metric over a whole corpus. The order of its sentences makes no difference, to the last bit."""
    import sacrebleu

    if not references:
        raise ValueError("there are no sentences to score")
    rules = CONVENTIONS[convention]
    metrics = {name: build_metric(name, rules) for name in METRICS}
    values = {name: metric.compute(_total(metric.counts(hypotheses, references))) for name, metric in metrics.items()}
    return Scores(values, f"{convention}|{rules.signature}|rouge-beta:{ROUGE_BETA}|version:{sacrebleu.__version__}")


def sentence_scores(hypotheses: Sequence[str], references: Sequence[str], convention: str, metric: str) -> list[float]:
    """One score for each sentence. BLEU is smoothed here, or most sentences would tie at 0."""
    measure = build_metric(metric, replace(CONVENTIONS[convention], smoothing="exp", effective_order=True))
    return [measure.compute(counts) for counts in measure.counts(hypotheses, references)]


def build_metric(name: str, rules: Convention) -> Metric:
    from sacrebleu.metrics import BLEU, CHRF

    if name not in METRICS:
        raise ValueError(f"unknown metric {name!r}; choose from {', '.join(METRICS)}")
    if name == "wer":  # an added " ." would be a word that is always right
        return Metric(_word_errors, _percentage, partial(rules.prepare, with_stop=False))
    bleu = partial(
        BLEU, tokenize=rules.tokenizer, smooth_method=rules.smoothing, effective_order=rules.effective_order, force=True
    )
    if name == "rouge_l":
        return Metric(partial(_rouge_l, bleu().tokenizer), _percentage, rules.prepare)
    scorer: Any = CHRF() if name == "chrf" else bleu(max_ngram_order=int(name[-1]))
    # sacrebleu has no public way to chrF's counts; its own significance tests use these two methods.
    return Metric(
        lambda hypothesis, reference: scorer._extract_corpus_statistics([hypothesis], [[reference]])[0],
        lambda counts: min(float(scorer._compute_score_from_stats(list(counts)).score), 100.0),  # exp(log(100)) > 100
        rules.prepare,
    )


def _rouge_l(tokenize: Callable[[str], str], hypothesis: str, reference: str) -> Counts:
    """The F-score of the longest common subsequence, and 1: a corpus scores the mean of its sentences."""
    said, meant = tokenize(hypothesis).split(), tokenize(reference).split()
    common = LCSseq.similarity(said, meant)
    if not common:
        return 0, 1
    precision, recall = common / len(said), common / len(meant)
    return (1 + ROUGE_BETA**2) * precision * recall / (recall + ROUGE_BETA**2 * precision), 1


def _word_errors(hypothesis: str, reference: str) -> Counts:
    return Levenshtein.distance(hypothesis.split(), reference.split()), len(reference.split())


def _percentage(counts: Counts) -> float:
    part, whole = counts
    return 100 * part / max(whole, 1)


def _total(rows: Iterable[Counts]) -> Counts:
    return [math.fsum(column) for column in zip(*rows, strict=True)]  # exact, so the same in any order
