"""Noticing that the operator's files have changed."""

import stat
import threading
from contextlib import suppress
from hashlib import sha256
from pathlib import Path

from watchfiles import watch

from mc2f.tables.sources import split_sheet

_QUIET_MS = 200  # a file is read once its folder has been still for this long, since it may be half written
_LOOK_MS = 2000  # network mounts send no events, and nor does a swapped link further up a path

Stamp = tuple[object, ...]


class Watcher:
    """Watches files and folders. It compares what a path leads to, since Kubernetes only ever swaps a symlink."""

    def __init__(self) -> None:
        self._stamps: dict[Path, Stamp] = {}
        self._woken = threading.Event()

    def add(self, path: Path) -> None:
        """Watch a `path`, which is about to be read."""
        self._stamps.setdefault(path, _stamp(path))

    def clear(self) -> None:
        self._stamps = {}

    def wake(self) -> None:
        """End `wait`, from any thread."""
        self._woken.set()

    def wait(self) -> None:
        """Wait until something has changed since it was added, or for `wake`."""
        while not self._woken.is_set() and all(_stamp(path) == stamp for path, stamp in self._stamps.items()):
            folders = {each for path in self._stamps for each in (path, path.parent, path.resolve().parent)}
            changes = watch(
                *filter(Path.is_dir, folders),
                watch_filter=None,
                recursive=False,
                step=_QUIET_MS,
                rust_timeout=_LOOK_MS,
                yield_on_timeout=True,
                stop_event=self._woken,
            )
            try:
                next(changes, None)
            except (OSError, RuntimeError):  # the system has no watch to spare, or a folder may not be listed
                self._woken.wait(_LOOK_MS / 1000)
        self._woken.clear()


def checksum(path: Path) -> bytes:
    """Of the content of the file at `path`, or of the files in that folder."""
    return b"".join(sha256(file.read_bytes()).digest() for file in _files(path) if file.is_file())


def _files(path: Path) -> list[Path]:
    if not path.is_dir():
        return [split_sheet(path)[0]]
    return sorted(each for each in path.rglob("*") if not any(part[0] == "." for part in each.relative_to(path).parts))


def _stamp(path: Path) -> Stamp:
    """What changes when a file is written or replaced."""
    stamp: list[object] = []
    with suppress(OSError):
        for file in _files(path):
            if stat.S_ISREG((status := file.stat()).st_mode):
                stamp.append((file, status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns))
    return tuple(stamp)
