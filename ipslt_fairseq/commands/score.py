"""Score translations against references: BLEU-1 to 4, ROUGE-L, chrF and WER."""

import argparse
import json
from pathlib import Path

from ..scoring import CONVENTIONS, guess_convention, score


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("hypotheses", metavar="HYP", type=Path, help="a sentence a line: plain, id|text or id<TAB>text")
    parser.add_argument("references", metavar="REF", type=Path, help="the same, or a manifest")
    parser.add_argument(
        "--convention", choices=CONVENTIONS, help="how text is prepared (default: the one that suits the references)"
    )
    parser.add_argument("--json", action="store_true", help="print one JSON object, with unrounded scores")


def run(args: argparse.Namespace) -> None:
    from ..scoring.files import read_pairs

    hypotheses, references = read_pairs(args.hypotheses, args.references)
    scores = score(hypotheses, references, args.convention or guess_convention(references))
    print(json.dumps({**scores.values, "signature": scores.signature}) if args.json else scores)
