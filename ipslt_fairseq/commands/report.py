"""Write one offline HTML page on what each refinement iteration did."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from .. import load
from ..atomic import new_file
from ..errors import InputError


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("model", type=Path, metavar="MODEL", help="an exported model or a checkpoint")
    parser.add_argument("data", type=Path, metavar="DATA")
    parser.add_argument("--out", required=True, type=Path, metavar="FILE.html")
    parser.add_argument("--split", help="default: valid, or else the last split of DATA that has text")
    parser.add_argument("--cpu", action="store_true", help="do not use the GPU")


def run(args: Namespace) -> None:
    from ..corpus.store import DataFolder
    from ..report.page import render

    if args.out.suffix.lower() not in (".html", ".htm"):  # so that a slip cannot overwrite a model or a manifest
        raise InputError(f"--out {args.out} must end in .html")
    data = DataFolder(args.data)
    with_text = (name for name in ("valid", "test", "train") if name in data.splits and any(data.split(name).texts))
    page = render(
        load(args.model, device="cpu" if args.cpu else None), args.model.name, data, args.split or next(with_text)
    )
    with new_file(args.out) as draft:
        draft.write_text(page, "utf-8")
    print(f"wrote {args.out}")
