"""Outputs appear whole or not at all, whether the process is killed or the disk fills up."""

import fcntl
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from .errors import InputError


@contextmanager
def new_file(path: Path) -> Iterator[Path]:
    """Yields a path to write to, which takes the place of `path` once the block has succeeded."""
    path = path.resolve()
    if path.is_dir():
        raise InputError(f"{path} is a folder; give the name of a file")
    with _workspace(path) as workspace:
        draft = workspace / path.name
        yield draft
        _flush(draft)
        draft.replace(path)


def copy_file(source: str | Path, destination: str | Path) -> None:
    with new_file(Path(destination)) as draft:
        shutil.copyfile(source, draft)


@contextmanager
def new_folder(path: Path, *, overwrite: bool, marker: str) -> Iterator[Path]:
    """Yields an empty folder, which takes the place of `path` once the block has succeeded.

    Even with `overwrite`, only an earlier output is replaced: a folder that holds the file `marker`.
    """
    path = path.resolve()
    with _workspace(path) as workspace:
        draft, replaced = workspace / "draft", workspace / "replaced"
        if replaced.exists() and not path.exists():  # killed between the two renames below
            replaced.rename(path)
        if path.exists() and (not path.is_dir() or any(path.iterdir())):
            if not (path / marker).is_file():
                raise InputError(f"{path} exists and was not made by this command; choose another --out")
            if not overwrite:
                raise InputError(f"{path} already exists; add --overwrite to replace it")
        for leftover in (draft, replaced):
            shutil.rmtree(leftover, ignore_errors=True)
        draft.mkdir()
        yield draft
        for file in draft.iterdir():
            _flush(file)
        if path.exists():
            path.rename(replaced)
        try:
            draft.rename(path)
        finally:
            if replaced.exists() and not path.exists():
                replaced.rename(path)


@contextmanager
def _workspace(path: Path) -> Iterator[Path]:
    """A locked folder beside `path`. Its name is fixed, so that the next run clears what a killed one left."""
    workspace = path.with_name(f".{path.name}.partial")
    workspace.mkdir(parents=True, exist_ok=True)
    lock = os.open(workspace, os.O_RDONLY)
    try:
        fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        os.close(lock)
        raise InputError(f"another process is writing {path}; wait for it, or choose another --out") from None
    try:
        yield workspace
    except OSError as error:
        error.filename = error.filename or str(path)  # a failed write does not say where
        raise
    finally:
        shutil.rmtree(workspace, ignore_errors=True)
        os.close(lock)


def _flush(file: Path) -> None:
    with file.open("rb") as handle:
        os.fsync(handle.fileno())
