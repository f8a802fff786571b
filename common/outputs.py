"""Outputs appear whole or not at all, and replace only an earlier output of their own kind.

Work on `out` happens in the folder `out.partial`, under a lock. A command calls `claimed` before its work, and then
writes through `staged_folder`, `workspace` and `publish`, or `write_whole`.
"""

import errno
import os
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO

from filelock import FileLock, Timeout

from mc2f.common.errors import UserError
from mc2f.common.folders import real, walk
from mc2f.common.kinds import FileKind, FolderKind

_MARK = ".mc2f-work"  # tells a work folder from a user's folder of that name, and says which kind it is for
_EARLIER_MARKS = (".lock", "checkpoints", "parts/job.json")  # what version 0.1.0 left in one
_NO_SPACE = (*map(os.strerror, (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)), "database or disk is full")

_held: set[Path] = set()


@contextmanager
def claimed(path: Path, kind: FolderKind | FileKind, *, overwrite: bool, inputs: Iterable[Path]) -> Iterator[None]:
    """Refuse an output that would lose something, and keep other processes from writing it.

    Args:
        path: The file or folder to write.
        kind: What will be written there.
        overwrite: Whether an earlier output of that kind may be replaced.
        inputs: All the files and folders that the command reads.
    """
    for source in inputs:
        if real(source) == real(path) or _touches(real(path), source) or _holds(_work_folder(path), source):
            raise UserError(f"{path} is also an input, or holds or lies in one ({source}); write the output elsewhere")
    with _locked(path):
        check_free(path, kind, overwrite=overwrite)
        yield


def check_free(path: Path, kind: FolderKind | FileKind | None, *, overwrite: bool) -> None:
    """Refuse a `path` that holds anything, unless that is an earlier output of this `kind` and `overwrite` is set."""
    work = _work_folder(path)
    if work.exists() and not (_is_empty(work) or any((work / name).exists() for name in (_MARK, *_EARLIER_MARKS))):
        raise UserError(f"{work} is needed for unfinished work, but holds other things; move it, or write elsewhere")
    if isinstance(kind, FileKind):
        if path.exists() and not (path.is_file() and (path.stat().st_size == 0 or kind.recognises(path))):
            raise UserError(f"{path} exists and is not an earlier {kind.noun}, so it stays; write the output elsewhere")
    elif real(path).is_mount() or Path.cwd().is_relative_to(real(path)):
        raise UserError(f"{path} is a mount point or holds the working directory; name a new folder inside it")
    elif _is_empty(path):
        return
    elif path.exists():
        _check_own(path, kind)
    if path.exists() and not overwrite:
        raise UserError(f"{path} already exists; write the output elsewhere, or pass --overwrite")


@contextmanager
def staged_folder(path: Path, kind: FolderKind | None = None, *, overwrite: bool = False) -> Iterator[Path]:
    """Yield `<path>.partial`, which becomes `path` on success and otherwise stays, so that the work can resume.

    With `overwrite`, an earlier output of this `kind` is replaced. Without a `kind`, nothing ever is.
    """
    with workspace(path, kind, overwrite=overwrite) as folder:
        for draft in folder.glob(".tmp??????"):  # safetensors leaves one when it is killed while it writes
            draft.unlink()
        yield folder
        try:
            check_free(path, kind, overwrite=overwrite)
        except UserError as error:
            raise UserError(f"{str(error).partition(';')[0]}; the new result is in {folder}") from None
        for file in walk(folder):
            _sync(file)
        if real(path).exists():
            real(path).rename(_set_aside(path))
        _finish_replacing(path)


@contextmanager
def workspace(path: Path, kind: FolderKind | FileKind | None, *, overwrite: bool) -> Iterator[Path]:
    """Yield the folder `<path>.partial`, for one process at a time. It is removed if it is left empty."""
    folder, noun = _work_folder(path), kind.noun if kind else ""
    with naming_a_full_disk(path), _locked(path):
        check_free(path, kind, overwrite=overwrite)
        folder.mkdir(parents=True, exist_ok=True)
        mark = folder / _MARK
        try:
            if mark.exists() and (earlier := mark.read_text("utf-8")) not in {noun, ""}:
                if not overwrite:
                    raise UserError(f"{folder} holds an unfinished {earlier}; finish it, or pass --overwrite")
                shutil.rmtree(folder)
                folder.mkdir()
            mark.write_text(noun, "utf-8")
            (folder / ".lock").unlink(missing_ok=True)
            yield folder
        finally:
            if folder.exists() and _is_empty(folder):
                shutil.rmtree(folder)


def publish(draft: Path, path: Path) -> None:
    """Put the finished file `draft` in the place of `path`, in one step."""
    _sync(draft)
    draft.replace(real(path))


@contextmanager
def whole_file(path: Path) -> Iterator[IO[bytes]]:
    """Yield a file that takes the place of `path` once it is whole and on the disk."""
    path = real(path)
    draft = path.with_name(f".{path.name}.mc2f-draft")
    with naming_a_full_disk(path):
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            with draft.open("wb") as file:
                yield file
            publish(draft, path)
        finally:
            draft.unlink(missing_ok=True)


def write_whole(path: Path, content: str) -> None:
    """Write `content` to `path` in UTF-8. After a kill or a full disk, `path` holds the old content or the new."""
    with whole_file(path) as file:
        file.write(content.encode())


@contextmanager
def naming_a_full_disk(path: Path) -> Iterator[None]:
    """Turn a lack of space into a `UserError` that names `path`, whichever library met it."""
    try:
        yield
    except Exception as error:
        if isinstance(error, UserError) or not _is_no_space(error):
            raise
        raise UserError(f"the disk is full at {path}; free some space, and run the command again") from None


def _is_no_space(error: BaseException | None) -> bool:
    """safetensors and Arrow only quote the system's message, and torch raises another error while it handles it."""
    if error is None:
        return False
    return any(words in str(error) for words in _NO_SPACE) or _is_no_space(error.__context__)


@contextmanager
def _locked(path: Path) -> Iterator[None]:
    """Hold the lock on an output. The process that holds it may take it again, also for a path inside it."""
    target = real(path)
    if any(map(target.is_relative_to, _held)):
        yield
        return
    if not target.name or (target.exists() and not (target.is_file() or target.is_dir())):
        raise UserError(f"{path} is not a place for an output; name a new file or folder")
    target.parent.mkdir(parents=True, exist_ok=True)
    file = target.with_name(f".{target.name}.mc2f-lock")
    try:
        lock = FileLock(file).acquire(timeout=0)
    except Timeout:
        raise UserError(f"another process is writing {path}; wait for it, or write the output elsewhere") from None
    with lock:
        _held.add(target)
        try:
            if _set_aside(path).exists():  # a process was killed while it replaced this output
                _finish_replacing(path)
            yield
        finally:
            _held.remove(target)
            with suppress(OSError):  # Windows does not remove an open file
                file.unlink()


def _finish_replacing(path: Path) -> None:
    """Move the finished work folder into place, and only then remove the output that it replaces."""
    target, folder, old = real(path), _work_folder(path), _set_aside(path)
    if not target.exists():
        (folder if folder.exists() else old).rename(target)
    (target / _MARK).unlink(missing_ok=True)
    if old.exists():
        shutil.rmtree(old)


def _check_own(path: Path, kind: FolderKind | None) -> None:
    own = set(kind.files(path)) if kind and path.is_dir() else set()
    if not (kind and own):
        what = f" and is not an earlier {kind.noun}" if kind else ""
        raise UserError(f"{path} exists{what}, so it stays; write the output elsewhere")
    own |= {_MARK, *(parent.as_posix() for name in own for parent in Path(name).parents)}
    for entry in path.rglob("*"):
        if (name := entry.relative_to(path).as_posix()) not in own:
            raise UserError(f"{path} holds {name!r}, which is no part of the {kind.noun}; move it, or write elsewhere")


def _touches(target: Path, source: Path) -> bool:
    """Whether replacing `target` would change the input `source`, or a file that a link in it leads to."""
    if not (target.exists() and source.exists()):
        return False
    if _holds(target, source) or (_holds(source, target) and not _is_empty(target)):
        return True
    return source.is_dir() and any(_holds(target, file) for file in walk(source))


def _holds(outer: Path, inner: Path) -> bool:
    places = (real(inner), *real(inner).parents)
    return outer.exists() and any(place.exists() and place.samefile(outer) for place in places)


def _is_empty(folder: Path) -> bool:
    return folder.is_dir() and all(entry.name == _MARK for entry in folder.iterdir())


def _work_folder(path: Path) -> Path:
    return Path(f"{real(path)}.partial")


def _set_aside(path: Path) -> Path:
    return Path(f"{real(path)}.mc2f-old.partial")


def _sync(path: Path) -> None:
    with path.open("r+b") as file:
        os.fsync(file.fileno())
