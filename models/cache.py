"""The cache of what is derived from a classifier, such as its ONNX graph. It lies outside the bundle, which may be
read-only. An entry is a folder. A damaged one is built again, and the least recently used make room for new ones.
"""

import json
import os
import re
import shutil
import zlib
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout
from safetensors import SafetensorError

from mc2f.common.errors import UserError
from mc2f.common.progress import say

_DEFAULT_BYTES = 4 * 2**30
_CHECKSUMS = "checksums.json"
# Nothing else in the folder is ever removed.
_ENTRY = re.compile(r"(onnx\d+-[\w-]+|classifier|words-[\w-]+)-[0-9a-f]{32}(\.partial)?")


class CacheError(UserError):
    """The cache cannot be read or written."""


def cache_folder() -> Path:
    default = Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache").expanduser() / "mc2f"
    return Path(os.environ.get("MC2F_CACHE_DIR") or default)


@contextmanager
def cached(name: str, build: Callable[[Path], None]) -> Iterator[Path]:
    """Yield the entry `name`, whole and safe from removal. If need be, `build` first fills an empty folder for it."""
    entry, most_bytes = cache_folder() / name, _most_bytes()
    with ExitStack() as held:
        with suppress(OSError):  # a cache that was filled beforehand may be read-only
            entry.parent.mkdir(parents=True, exist_ok=True)
            held.enter_context(_lock(entry))
            os.utime(entry)
            _share(entry)
        if not _is_whole(entry):
            if entry.exists():
                say(f"warning: the cached {entry} is damaged, so it is built again.")
            _build(entry, build)
            _evict(entry, most_bytes)
        yield entry


def _most_bytes() -> int:
    setting = os.environ.get("MC2F_CACHE_BYTES", "").strip()
    if setting and not setting.isdecimal():
        raise UserError("MC2F_CACHE_BYTES must be a whole number of bytes, such as 2000000000")
    return int(setting or _DEFAULT_BYTES)


def _lock(entry: Path) -> FileLock:
    return FileLock(entry.with_suffix(".lock"))


def _is_whole(entry: Path) -> bool:
    try:
        return bool(json.loads((entry / _CHECKSUMS).read_bytes()) == _checksums(entry))
    except PermissionError as error:
        raise CacheError(
            f"this user may not read {error.filename}; run `chmod -R a+rX {entry.parent}`, "
            "or set MC2F_CACHE_DIR to a folder of your own"
        ) from None
    except (OSError, ValueError):
        return False


def _checksums(entry: Path) -> dict[str, int]:
    checksums = {}
    for path in entry.iterdir():
        if path.name != _CHECKSUMS:
            with path.open("rb") as file:
                checksums[path.name] = 0
                while block := file.read(2**20):
                    checksums[path.name] = zlib.crc32(block, checksums[path.name])
    return checksums


def _build(entry: Path, build: Callable[[Path], None]) -> None:
    draft = entry.with_suffix(".partial")
    try:
        for stale in (entry, draft):
            shutil.rmtree(stale, ignore_errors=True)
        draft.mkdir()
        build(draft)
        (draft / _CHECKSUMS).write_text(json.dumps(_checksums(draft)))
        _share(draft)
        draft.rename(entry)
    except (OSError, SafetensorError) as error:
        raise CacheError(
            f"cannot write to the cache {entry.parent} ({getattr(error, 'strerror', error)}); "
            "set MC2F_CACHE_DIR to a writable folder with room, or use the torch runtime"
        ) from error
    finally:
        shutil.rmtree(draft, ignore_errors=True)


def _share(entry: Path) -> None:
    """Give every file the mode of an ordinary new one, as the list of checksums is.

    safetensors writes for its owner alone, and the user who fills a cache is often not the one who serves from it.
    """
    mode = (entry / _CHECKSUMS).stat().st_mode
    for path in entry.iterdir():
        if path.stat().st_mode != mode:
            path.chmod(mode)


def _evict(kept: Path, most_bytes: int) -> None:
    """Remove the oldest entries until the rest fit. One that another process is opening stays."""
    entries = {}
    for entry in filter(lambda path: _ENTRY.fullmatch(path.name), kept.parent.iterdir()):
        with suppress(OSError):  # another process may be removing it
            entries[entry] = entry.stat().st_mtime_ns, sum(path.stat().st_size for path in entry.iterdir())
    total = sum(size for _, size in entries.values())
    for entry in sorted(entries, key=entries.__getitem__):
        if total > most_bytes and entry != kept:
            with suppress(Timeout, OSError), _lock(entry).acquire(timeout=0):
                shutil.rmtree(entry)
                entry.with_suffix(".lock").unlink()
                total -= entries[entry][1]
