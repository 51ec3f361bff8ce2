"""Text as users save it."""

from pathlib import Path


def read_text(path: Path) -> str:
    """The text of a file in UTF-8, UTF-16 or a Windows code page, without its byte-order mark."""
    from bs4.dammit import UnicodeDammit  # takes valid UTF-8 for what it is, and has charset-normalizer guess the rest

    return UnicodeDammit(path.read_bytes(), user_encodings=["utf-8"]).unicode_markup or ""


def one_line(text: str) -> str:
    """Single spaces between words: the only change that is ever made to a sentence."""
    return " ".join(text.split())
