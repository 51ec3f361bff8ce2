"""Translates a split at every iteration, and fills in page.html."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import numpy as np
from jinja2 import Environment, PackageLoader

from ..corpus.store import DataFolder, Split
from ..errors import InputError
from ..scoring import score, sentence_scores
from ..translator import Translation, Translator
from . import plots
from .probe import attention_over_time, prototype_movement

EXAMPLES, ATTENTION_MAPS, MOVEMENT_CLIPS = 5, 3, 200
METRIC_NAMES = {"bleu1": "BLEU-1", "bleu4": "BLEU-4", "rouge_l": "ROUGE-L", "chrf": "chrF", "wer": "WER"}


def render(translator: Translator, model_name: str, data: DataFolder, split_name: str) -> str:
    split, network, profile = data.split(split_name), translator.model.network, translator.profile
    profile.check_features(data.path, data.width, data.extractor)
    if not any(split.texts):
        raise InputError(f"the {split_name} split of {data.path} has no text to compare with; choose another --split")
    results = translator.translate(map(split.features, range(len(split))), each_iteration=True, progress=True)
    finals = [result.text for result in results]
    iterations = list(range(1, network.config.refine_iterations + 1)) or [0]
    stages = list(zip(*(result.iterations for result in results), strict=True))
    scores = [score(stage, split.texts, data.convention) for stage in stages]

    pictures = {
        f"{name} at each iteration": plots.by_iteration(iterations, [each.values[metric] for each in scores], name)
        for metric, name in (("bleu4", "BLEU-4"), ("wer", "WER"))
    }
    if network.config.refine_iterations:
        sample = range(0, len(split), -(-len(split) // MOVEMENT_CLIPS))
        moves = np.mean([prototype_movement(network, profile.normalize(split.features(i))) for i in sample], axis=0)
        pictures["Movement of the prototype"] = plots.by_iteration(
            iterations, moves.tolist(), "Movement of the prototype"
        )

    quality = sentence_scores(finals, split.texts, data.convention, "chrf")
    ranked = sorted(range(len(split)), key=lambda index: (-quality[index], -len(split.texts[index])))
    changed = [index for index in ranked if len(set(results[index].iterations)) > 1]
    examples = {"Best clips": ranked[:EXAMPLES], "Worst clips": ranked[::-1][:EXAMPLES]}
    examples["Clips that refinement changed"] = changed[:: max(1, len(changed) // EXAMPLES)][:EXAMPLES]
    groups = {"signer": _by_signer(split), "length": _by_length(split)}

    template = Environment(loader=PackageLoader(__package__, ""), autoescape=True).get_template("page.html")
    return template.render(
        model=model_name,
        data=data.path.name,
        split=split,
        language="zh" if data.convention == "csl" else "",
        metrics=METRIC_NAMES,
        iterations=iterations,
        scores=scores,
        changes=[sum(map(str.__ne__, *pair)) for pair in pairwise(stages)],
        pictures=pictures,
        groups={kind: _group_scores(each, finals, split, data.convention) for kind, each in groups.items() if each},
        examples={
            title: [(i, quality[i], results[i]) for i in indices] for title, indices in examples.items() if indices
        },
        attention=[_attention(translator, split, i, results[i]) for i in ranked[:ATTENTION_MAPS] if finals[i]],
    )


def _by_signer(split: Split) -> dict[str, list[int]]:
    groups = defaultdict(list)
    for index, signer in enumerate(split.signers):
        groups[signer or "unknown"].append(index)
    return dict(sorted(groups.items())) if any(split.signers) else {}


def _by_length(split: Split) -> dict[str, list[int]]:
    quartiles = np.searchsorted(np.quantile(split.lengths, [0.25, 0.5, 0.75]), split.lengths)
    groups = [np.flatnonzero(quartiles == quartile) for quartile in np.unique(quartiles)]
    return {f"{split.lengths[each].min()} to {split.lengths[each].max()} frames": each.tolist() for each in groups}


def _group_scores(groups: dict[str, list[int]], finals: Sequence[str], split: Split, convention: str) -> list[tuple]:
    return [
        (name, len(indices), score([finals[i] for i in indices], [split.texts[i] for i in indices], convention))
        for name, indices in groups.items()
    ]


def _attention(translator: Translator, split: Split, index: int, result: Translation) -> dict[str, Any]:
    vocabulary = translator.profile.vocabulary
    tokens = vocabulary.encode(result.text)
    weights = attention_over_time(translator.model.network, translator.profile.normalize(split.features(index)), tokens)
    return {
        "index": index,
        "pieces": [vocabulary.decode([token]) for token in tokens],
        "image": plots.heat_map(weights),
    }
