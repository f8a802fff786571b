"""Saved progress of a long run, so that the same command resumes after a kill or a full disk."""

import json
import shutil
import time
import zlib
from collections.abc import Mapping
from copy import copy
from hashlib import sha256
from pathlib import Path
from typing import Any, Self
from zipfile import BadZipFile, ZipFile

from mc2f.common.errors import UserError
from mc2f.common.outputs import whole_file, write_whole
from mc2f.common.progress import say

SECONDS_BETWEEN_SAVES = 60.0

_RECORD = "job.json"
_JSON = "state.json"


def digest(value: object) -> str:
    """A short hash of `value`, which is plain data."""
    return sha256(ascii(value).encode()).hexdigest()[:16]


class Checkpoints:
    """Named states in a folder. Those of another run are never read, and a damaged one counts as missing.

    Args:
        parent: The run's work folder.
        job: A hash of the data and settings, or several such hashes, each under the words that name it to the user.
        version: That of the code that the states depend on. No command can resume a run of another version, so such a
            run starts again.
        discard_other: Whether the states of another run may be removed.
        discard_any: Whether to start afresh, even if the states are this run's.
    """

    def __init__(
        self,
        parent: Path,
        job: str | Mapping[str, str],
        *,
        version: object = 1,
        discard_other: bool = False,
        discard_any: bool = False,
    ) -> None:
        self._root = parent / "checkpoints"
        self._folder = self._root / "states"
        self._saved_at = time.monotonic()
        parts = {"data or settings": job} if isinstance(job, str) else dict(job)
        self._record = {"version": str(version), "job": parts}
        if discard_any:
            self.clear()
        if not self._root.exists():
            return
        earlier = self._read_record()
        if earlier == self._record:
            say("Resuming the unfinished run.")
            return
        if earlier is None or earlier["version"] != str(version):
            say("The unfinished run is damaged or from another version of mc2f, so its work is done again.")
        elif not discard_other:
            changed = " and ".join(name for name in parts if earlier["job"].get(name) != parts[name])
            raise UserError(
                f"{parent} holds an unfinished run with other {changed}; "
                "repeat that command to resume it, or pass --overwrite to start afresh"
            )
        self.clear()

    def within(self, name: str) -> Self:
        """A place of its own, under `name`, for the states of one variant of a step."""
        inner = copy(self)
        inner._folder = self._folder / name
        return inner

    @property
    def due(self) -> bool:
        return time.monotonic() - self._saved_at >= SECONDS_BETWEEN_SAVES

    def has(self, name: str) -> bool:
        """Whether a whole state is saved under `name`. Each is a zip file, whose checksums tell."""
        try:
            with ZipFile(self._folder / name) as file:
                if file.namelist() and file.testzip() is None:
                    return True
        except FileNotFoundError:
            return False
        except (BadZipFile, zlib.error, EOFError, ValueError, RuntimeError, OSError):
            pass
        say(f"The saved state {self._folder / name} is damaged, so that work is done again.")
        (self._folder / name).unlink()
        return False

    def load(self, name: str) -> Any:
        """The state saved under `name`, or None."""
        if not self.has(name):
            return None
        with ZipFile(self._folder / name) as file:
            if file.namelist() == [_JSON]:
                return json.loads(file.read(_JSON))
        import torch

        return torch.load(self._folder / name, map_location="cpu", weights_only=True)

    def save(self, name: str, state: object, *, as_json: bool = False) -> None:
        """Save `state`, which is tensors and plain data, under `name`. Saved `as_json`, it needs no torch."""
        if not (self._root / _RECORD).exists():
            write_whole(self._root / _RECORD, json.dumps(self._record))
        with whole_file(self._folder / name) as file:
            if as_json:
                with ZipFile(file, "w") as archive:
                    archive.writestr(_JSON, json.dumps(state))
            else:
                import torch

                torch.save(state, file)
        self._saved_at = time.monotonic()

    def clear(self) -> None:
        if self._root.exists():
            shutil.rmtree(self._root)

    def _read_record(self) -> dict[str, Any] | None:
        try:
            record = json.loads((self._root / _RECORD).read_bytes())
            return {"version": record["version"], "job": dict(record["job"])}
        except (FileNotFoundError, ValueError, LookupError, TypeError):
            return None
