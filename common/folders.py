"""Walking the folders that users name."""

import os
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NoReturn


def walk(folder: Path, wanted: Callable[[Path], bool] = lambda _: True) -> Iterator[Path]:
    """The files under `folder`, leaving out the files and folders that are not `wanted`.

    Symbolic links are followed, but no folder is entered twice, and a link to `folder` or above it is not followed.
    """
    root = real(folder)
    seen = {root, *root.parents}
    for parent, folders, files in os.walk(folder, onerror=_fail, followlinks=True):
        inner = sorted(filter(wanted, (Path(parent, name) for name in folders)), key=lambda p: (p.is_symlink(), p))
        folders.clear()
        for path in inner:
            if (target := real(path)) not in seen:
                seen.add(target)
                folders.append(path.name)
        yield from filter(wanted, (Path(parent, name) for name in files))


def real(path: Path) -> Path:
    """`path` with its links followed. Unlike `Path.resolve`, it does not raise on a loop of links."""
    return Path(os.path.realpath(path))


def _fail(error: OSError) -> NoReturn:
    raise error
