"""The API keys. Where the key file leaves a doubt, the key is not accepted."""

import hmac
import re
from hashlib import sha256
from io import StringIO
from pathlib import Path

from mc2f.common.errors import UserError
from mc2f.server.config import read_text

_COMMENT = re.compile(r"(?<!\S)#.*")
# One word with a letter or digit, which is neither a heading nor a comment of another file format.
_KEY = re.compile(r"(?!//|/\*|--|[;\[<])(?=.*[^\W_])\S+(?<!:)")
# Only a line break shows that a key was written to its end. Without one, a key needs a length that no guess reaches.
# Less is asked at the start, when a file is seldom in the middle of being written.
_UNENDED_LENGTH, _UNENDED_LENGTH_AT_START = 16, 6


class Keys:
    """The accepted API keys: `key`, and those in `file`. With neither, no key is `required`."""

    def __init__(self, key: str | None, file: Path | None) -> None:
        self.file, self.required = file, bool(file) or key is not None
        self._given = (key or "").split()
        self._keys: dict[str, bytes] = {}  # with their digests
        self._unended_length = _UNENDED_LENGTH_AT_START
        self.read()
        self._unended_length = _UNENDED_LENGTH

    def read(self) -> None:
        """Read the file again. A key that is no longer in it is revoked, also if this then raises `UserError`."""
        keys, mistakes = list(self._given), []
        try:
            lines = list(StringIO(read_text(self.file), newline=None)) if self.file else []
        except UserError as error:
            lines, mistakes = [], [str(error)]
        for number, line in enumerate(lines, 1):
            if not (word := _COMMENT.sub("", line).strip()):
                continue
            if not _KEY.fullmatch(word):
                mistakes.append(f"{self.file}, line {number}: give one key on a line, and begin a comment with #")
            elif line.endswith(word) and self._may_be_cut_off(word):
                mistakes.append(f"the last key in {self.file} may be half written; end its line with a line break")
            else:
                keys.append(word)
        self._keys = {key: sha256(key.encode()).digest() for key in keys}
        if self.required and not keys:
            mistakes.append("the API key or its file is empty, so that no caller is accepted; give a key")
        if mistakes:
            raise UserError(mistakes[0])

    def holder(self, offered: bytes) -> bytes | None:
        """What stands for the holder of the `offered` key, or None if it is not one of the keys."""
        digest = sha256(offered).digest()
        return digest if sum(hmac.compare_digest(digest, known) for known in self._keys.values()) else None

    def _may_be_cut_off(self, key: str) -> bool:
        is_a_start = any(known.startswith(key) for known in self._keys)
        return key not in self._keys and (len(key) < self._unended_length or is_a_start)
