"""Changing files of users' texts: one process at a time, each line whole, and readable by the owner alone."""

import json
import os
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from filelock import BaseFileLock, FileLock

from mc2f.common.folders import real
from mc2f.common.outputs import publish

_PRIVATE = 0o600
_LOCK_SECONDS = 60
_RECORD_START = b'{"text": '


def write_lock(audit: Path) -> BaseFileLock:
    """The lock that the server, a review and `mc2f erase` hold while they change an `audit` file or its answers."""
    return FileLock(_beside(audit, "lock"), timeout=_LOCK_SECONDS)


def sole_use(audit: Path, user: str) -> BaseFileLock:
    """The lock that one kind of `user`, such as a server, holds for as long as it has an `audit` file open."""
    return FileLock(_beside(audit, f"{user}.lock"), timeout=0, thread_local=False)


def make_private(path: Path) -> None:
    """Take away everybody's access to the file at `path` but its owner's."""
    if (mode := path.stat().st_mode) & 0o077:
        path.chmod(mode & _PRIVATE)


def append(path: Path, content: bytes) -> None:
    """Add all of the `content` to the file at `path`, or raise `OSError` and leave no part of it."""
    with open(path, "ab", buffering=0, opener=_open_private) as file:
        size = os.fstat(file.fileno()).st_size
        try:
            while content:
                content = content[file.write(content) :]
        except OSError:
            with suppress(OSError):
                file.truncate(size)
            raise


def rewrite(path: Path, lines: Iterable[bytes]) -> None:
    """Replace the file at `path`, or the target of that link, in one step, with these `lines`. It keeps its owner."""
    draft = _beside(path, "partial")
    draft.unlink(missing_ok=True)
    try:
        with open(draft, "xb", opener=_open_private) as file:
            if path.exists() and (old := path.stat()).st_uid != draft.stat().st_uid:
                os.chown(draft, old.st_uid, old.st_gid)
            file.writelines(lines)
        publish(draft, path)
    finally:
        draft.unlink(missing_ok=True)


def mend(path: Path) -> None:
    """Remove the half record that a kill may have left at the end of `path`, and end any other last line."""
    last, size = b"\n", 0
    with path.open("rb") as file:
        for last in file:
            size += len(last)
    if last.endswith(b"\n"):
        return
    try:
        json.loads(last)
    except ValueError:
        if _RECORD_START.startswith(last[: len(_RECORD_START)]):
            os.truncate(path, size - len(last))
            return
    append(path, b"\n")


def _beside(path: Path, ending: str) -> Path:
    target = real(path)
    return target.with_name(f".{target.name}.{ending}")


def _open_private(path: str, flags: int) -> int:
    return os.open(path, flags, _PRIVATE)
