"""Text as users save it."""

from pathlib import Path

from ..errors import InputError


def read_text(path: Path) -> str:
    """The text of a file in UTF-8, UTF-16 or a Windows code page, without its byte-order mark."""
    from charset_normalizer import from_path

    match = from_path(path).best()
    if match is None:
        raise InputError(f"{path} is not a text file; save it as UTF-8 text")
    return str(match)


def one_line(text: str) -> str:
    """Single spaces between words: the only change that is ever made to a sentence."""
    return " ".join(text.split())
