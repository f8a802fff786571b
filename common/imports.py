"""Importing heavy libraries quickly."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def without_collection() -> Iterator[None]:
    """For a command's imports. They make a million objects that all stay, which the collector would walk many times."""
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()
