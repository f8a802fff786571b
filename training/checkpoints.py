"""Saved progress of a long run, so that the same command resumes after a kill."""

import shutil
import time
from copy import copy
from hashlib import sha256
from pathlib import Path
from typing import Any, Self

import torch

from mc2f.common.errors import UserError
from mc2f.common.progress import say

SECONDS_BETWEEN_SAVES = 60.0


def digest(value: object) -> str:
    """A short hash of plain data."""
    return sha256(ascii(value).encode()).hexdigest()[:16]


class Checkpoints:
    """Named states in a folder. `job` is a hash of the data and settings: the state of another job is never read."""

    def __init__(self, parent: Path, job: str, *, discard_other: bool = False) -> None:
        self._root = parent / "checkpoints"
        self._folder = self._root / job
        self._saved_at = time.monotonic()
        if self._folder.exists():
            say("Resuming the unfinished run.")
        elif self._root.exists() and not discard_other:
            raise UserError(
                f"{parent} holds an unfinished run with other data or settings; "
                "repeat that command to resume it, or pass --overwrite to start afresh"
            )
        else:
            self.clear()

    def within(self, name: str) -> Self:
        """A place of its own for the states of one variant of a step."""
        inner = copy(self)
        inner._folder = self._folder / name
        return inner

    @property
    def due(self) -> bool:
        return time.monotonic() - self._saved_at >= SECONDS_BETWEEN_SAVES

    def load(self, name: str) -> Any:
        """The state saved under this name, or None."""
        path = self._folder / name
        return torch.load(path, map_location="cpu", weights_only=True) if path.exists() else None

    def save(self, name: str, state: object) -> None:
        self._folder.mkdir(parents=True, exist_ok=True)
        draft = self._folder / f"{name}.draft"
        with draft.open("wb") as file:
            torch.save(state, file)
        draft.replace(self._folder / name)
        self._saved_at = time.monotonic()

    def clear(self) -> None:
        if self._root.exists():
            shutil.rmtree(self._root)
