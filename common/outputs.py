"""Outputs appear whole or not at all, and replace a finished one only on request."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from mc2f.common.errors import UserError


def check_free(path: Path, overwrite: bool) -> None:
    """Refuse a path that already holds something, unless it is to be overwritten."""
    if not overwrite and path.exists() and (not path.is_dir() or any(path.iterdir())):
        raise UserError(f"{path} already exists; choose another --out, or pass --overwrite")


def write_whole(path: Path, content: str) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f"{path.name}.partial")
    with draft.open("w", encoding="utf-8") as file:
        file.write(content)
        file.flush()
        os.fsync(file.fileno())
    draft.replace(path)


@contextmanager
def staged_folder(path: Path, overwrite: bool) -> Iterator[Path]:
    """Yield `<path>.partial`, which becomes `path` on success and otherwise stays, so that the work can resume.

    Overwriting removes the old folder only if it is an output of the same kind, never a folder of other things.
    """
    check_free(path, overwrite)
    path = path.resolve()
    if path.is_file() or Path.cwd().is_relative_to(path):
        raise UserError(f"{path} is a file or holds the working directory; choose a folder of its own for --out")
    with workspace(path) as staging:
        yield staging
    _replace(path, staging)


@contextmanager
def workspace(path: Path) -> Iterator[Path]:
    """Yield the folder `<path>.partial`, for one process at a time. It is removed if it is left empty."""
    staging = path.with_name(f"{path.name}.partial")
    staging.mkdir(parents=True, exist_ok=True)
    try:
        lock = FileLock(staging / ".lock").acquire(timeout=0)
    except Timeout:
        raise UserError(f"another process is writing {path}; wait for it, or choose another --out") from None
    try:
        with lock:
            yield staging
    finally:
        (staging / ".lock").unlink(missing_ok=True)
        if not any(staging.iterdir()):
            staging.rmdir()


def _replace(path: Path, staging: Path) -> None:
    old = {entry.name for entry in path.iterdir()} if path.exists() else set()
    if old and old.isdisjoint(entry.name for entry in staging.iterdir()):
        raise UserError(f"{path} holds other things than such an output, so it stays; the result is in {staging}")
    if path.exists():
        shutil.rmtree(path)
    staging.rename(path)
