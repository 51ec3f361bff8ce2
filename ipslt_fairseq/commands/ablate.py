"""Train variants of a recipe over seeds and compare them. Run it again to resume."""

import re
import shlex
from argparse import ArgumentParser, ArgumentTypeError, Namespace
from pathlib import Path

from ..atomic import new_file
from ..errors import InputError
from ..scoring import METRICS
from . import at_least

PAPER_VARIANTS = {
    "baseline": "--refine-iterations 0",
    "ip-slt": "",
    "no-distillation": "--distill-weight 0",
    "six-layers": "--refine-iterations 0 --encoder-layers 6 --pre-norm",  # post-norm fails at high rates
    "unshared": "--unshared-iterations",
    "no-drop-net": "--no-drop-net",
    "fusion-features": "--fusion features",
    "fusion-time": "--fusion time",
}


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("data", type=Path, metavar="DATA")
    parser.add_argument("--recipe", required=True, type=Path, help="a script such as examples/small.sh")
    parser.add_argument("--out", required=True, type=Path, metavar="DIR")
    parser.add_argument(
        "--variants",
        nargs="+",
        type=_variant,
        default=list(map(_variant, PAPER_VARIANTS)),
        metavar="NAME[=FLAGS]",
        help=f"the baseline first; these need no flags, and are the default: {', '.join(PAPER_VARIANTS)}",
    )
    parser.add_argument(
        "--flags", type=shlex.split, default=[], help='more fairseq-train flags for every run: --flags="--bf16"'
    )
    parser.add_argument("--seeds", type=at_least(1), default=3, help="runs of each variant (default: 3)")
    parser.add_argument("--split", choices=("valid", "test"), default="valid", help="default: valid")
    parser.add_argument("--metric", choices=METRICS, default="bleu4", help="default: bleu4")
    parser.add_argument("--jobs", type=at_least(1), default=1, help="runs at a time (default: 1)")


def run(args: Namespace) -> None:
    from tqdm import tqdm

    from ..ablation import runs, summary
    from ..corpus.store import DataFolder

    data = DataFolder(args.data)
    references = data.split(args.split).texts
    if not any(references):
        raise InputError(f"the {args.split} split of {args.data} has no text to score against; choose another --split")
    if len(dict(args.variants)) < len(args.variants):
        raise InputError("two --variants have the same name; rename one")
    planned = [
        runs.Run(name, (*args.flags, *flags), seed, args.out / name / f"seed{seed}")
        for seed in range(1, args.seeds + 1)
        for name, flags in args.variants
    ]
    trained = tqdm(runs.train_all(planned, args.recipe, data, args.jobs), total=len(planned), unit="run", disable=None)
    decoded = {each: each.translations(data, args.split) for each in trained}

    sentences = {name: [decoded[each] for each in planned if each.variant == name] for name, _ in args.variants}
    rows = summary.compare(sentences, references, data.convention, args.metric)
    summary.plot(rows, f"{args.split} {args.metric}", args.out / f"{args.split}.png")
    table = summary.table(rows, args.metric)
    with new_file(args.out / f"{args.split}.md") as draft:
        draft.write_text(table)
    print(table, end="")


def _variant(text: str) -> tuple[str, list[str]]:
    name, has_flags, flags = text.partition("=")
    if not re.fullmatch(r"\w[\w.+-]*", name) or not (has_flags or name in PAPER_VARIANTS):
        raise ArgumentTypeError(f"write '{text}' as NAME=FLAGS, with letters, digits and dashes in the name")
    return name, shlex.split(flags if has_flags else PAPER_VARIANTS[name])
