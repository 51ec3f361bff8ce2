"""Writes a small made-up sign corpus: python examples/synthetic_corpus.py FOLDER

Each sign is a short movement through feature space, signed at varying speed, with noise. Signs come in the order
TIME OBJECT COLOUR SUBJECT VERB (NOT), and the sentences are English, so the model has to reorder and to inflect.
No sentence is in two splits.
"""

import itertools
import sys
from pathlib import Path

import numpy as np

WIDTH = 24
SPLITS = {"train": 2000, "dev": 100, "test": 100}
TIMES = ["yesterday", "today", "tomorrow"]
OBJECTS = ["ball", "book", "car", "hat", "kite", "cup"]
COLOURS = ["red", "green", "blue", "yellow", None]
SUBJECTS = ["teacher", "child", "doctor", "farmer", "neighbour"]
PAST = {"buy": "bought", "find": "found", "paint": "painted", "sell": "sold", "want": "wanted"}
SIGNS = [*TIMES, *OBJECTS, *COLOURS[:-1], *SUBJECTS, *PAST, "not"]


def english(time: str, thing: str, colour: str | None, subject: str, verb: str, negation: str | None) -> str:
    if negation:
        verb = {"yesterday": "did not ", "today": "does not ", "tomorrow": "will not "}[time] + verb
    else:
        verb = {"yesterday": PAST[verb], "today": f"{verb}s", "tomorrow": f"will {verb}"}[time]
    return " ".join(filter(None, ["the", subject, verb, "a", colour, thing, time]))


def perform(movement: np.ndarray, speed: float, rng: np.random.Generator) -> np.ndarray:
    """Frames on the way from the sign's first pose to its last."""
    progress = np.linspace(0, 1, round(rng.uniform(3, 5) / speed))[:, None]
    return (1 - progress) * movement[0] + progress * movement[1]


def main(folder: Path, splits: dict[str, int] = SPLITS) -> None:
    rng = np.random.default_rng(0)
    movements = dict(zip(SIGNS, rng.standard_normal((len(SIGNS), 2, WIDTH)), strict=True))
    signers = {f"signer{number}": (speed, rng.normal(0, 0.2, WIDTH)) for number, speed in enumerate((0.8, 1, 1.3), 1)}
    meanings = list(itertools.product(TIMES, OBJECTS, COLOURS, SUBJECTS, PAST, ["not", None]))
    unused = iter(rng.permutation(len(meanings)))

    folder.mkdir(parents=True, exist_ok=True)
    for split, size in splits.items():
        rows, clips = ["id\tsigner\tgloss\ttext"], {}
        for number in range(size):
            meaning, signer = meanings[next(unused)], rng.choice(list(signers))
            (speed, style), signs = signers[signer], list(filter(None, meaning))
            frames = np.concatenate([perform(movements[sign], speed, rng) for sign in signs])
            clips[f"{split}{number:04}"] = (frames + style + rng.normal(0, 0.4, frames.shape)).astype(np.float16)
            rows.append(f"{split}{number:04}\t{signer}\t{' '.join(signs).upper()}\t{english(*meaning)}")
        (folder / f"{split}.tsv").write_text("\n".join(rows) + "\n")
        np.savez(folder / f"{split}.npz", **clips)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
