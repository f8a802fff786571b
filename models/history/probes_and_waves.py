"""The two rules of history.

A *try* is another text that is a near-copy of a blocked one, or that holds it or a passage of it. An honest writer
also edits a refused post once or twice, so only the third try makes a *probe*. A *wave* is many near-copies from
several authors in a short time. Either can only hold a text, so nobody can get another's words blocked.
"""

import secrets
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from hashlib import blake2b

from mc2f.models.history.fingerprint import Fingerprint
from mc2f.models.history.index import Entry, Index
from mc2f.models.verdict import Action, Verdict

PROBING, WAVE = "probing", "wave"
FREE_TRIES = 2

Author = str | int | None

_WAVE_TEXTS, _WAVE_AUTHORS, _WAVE_SECONDS, _WAVE_LIKENESS = 8, 3, 600, 0.6
_KEYS_OF_A_BLOCKED_TEXT, _KEYS_FOR_WAVES = 128, 5

# What makes a try. An author's own blocked texts are few, so less likeness suffices for them than for a stranger's.
_LIKENESS, _OWN_LIKENESS = 0.7, 0.5
_PASSAGE_TRIPLES, _OWN_PASSAGE_TRIPLES = 5, 3
_OWN_WORDS_KEPT = 0.8
_OWN_TEXTS_COMPARED = 16
_LEAST_WORDS = 4  # strangers often write the same shorter insult
_TRIES_BESIDE_AN_EDIT = 8  # an author who edits a refused text is held for others' tries only from this many on


@dataclass(frozen=True)
class Recognition:
    """What history says of a text: whether it is `probing`, and the id of its `wave` if it is part of one."""

    probing: bool = False
    wave: str | None = None

    def applied_to(self, verdict: Verdict) -> Verdict:
        """The `verdict` with these reasons, and held if it was allowed. In observation only its `would_be` is held."""
        if not (verdict.detection and (self.probing or self.wave)):
            return verdict
        reasons = (*verdict.detection.reasons, *[PROBING] * self.probing, *[WAVE] * bool(self.wave))
        verdict = replace(verdict, detection=replace(verdict.detection, flagged=True, reasons=reasons))
        if verdict.would_be:
            return replace(verdict, would_be=replace(verdict.would_be, action=_held(verdict.would_be.action)))
        return replace(verdict, action=_held(verdict.action))


class History:
    """Remembers blocked texts for so many `seconds`, and others for as long as a wave needs, within `most_bytes`.

    `clock` gives the time in seconds. `secret` keys all hashes, and is random by default. Only `fingerprint` may be
    called from several threads.
    """

    def __init__(
        self,
        *,
        seconds: float = 3600.0,
        most_bytes: int = 80 * 2**20,
        clock: Callable[[], float] = time.time,
        secret: bytes | None = None,
    ) -> None:
        self.seconds, self.clock, self.secret = seconds, clock, secret or secrets.token_bytes(32)
        self._blocked = Index(seconds, most_bytes // 2, _KEYS_OF_A_BLOCKED_TEXT)
        self._recent = Index(min(seconds, _WAVE_SECONDS), most_bytes // 2, _KEYS_FOR_WAVES)

    @property
    def size(self) -> int:
        """An upper bound on the bytes that it holds."""
        return self._blocked.size + self._recent.size

    def review(self, texts: Sequence[str], authors: Sequence[Author], verdicts: Sequence[Verdict]) -> list[Verdict]:
        """Remember the `texts` of one request by their `authors`, and give their `verdicts` as history changes them."""
        fingerprints = self.fingerprint(texts, authors, verdicts)
        found = dict(zip(fingerprints, self.recognise(list(fingerprints.values())), strict=True))
        return [found[index].applied_to(each) if index in found else each for index, each in enumerate(verdicts)]

    def fingerprint(
        self, texts: Sequence[str], authors: Sequence[Author], verdicts: Sequence[Verdict], scope: bytes = b""
    ) -> dict[int, Fingerprint]:
        """By index, the fingerprints of those `texts` that have one of the `authors` and defended `verdicts`.

        Texts of one `scope` never match those of another.
        """
        key, now = blake2b(blake2b(self.secret).digest() + scope).digest(), self.clock()
        return {
            index: Fingerprint.of(
                text,
                verdict.reading or text,
                str(author),
                blocked=(verdict.would_be or verdict).action is Action.BLOCK,
                time=now,
                key=key,
            )
            for index, (text, author, verdict) in enumerate(zip(texts, authors, verdicts, strict=True))
            if author not in {None, ""} and verdict.detection
        }

    def remember(self, texts: Sequence[Fingerprint]) -> list[list[Entry]]:
        """Remember the `texts` of one request, in any order. Gives for each the blocked texts that it is a try at."""
        self.expire()
        for text in texts:
            if text.blocked:
                self._blocked.add(text)
            if text.distinctive:
                self._recent.add(text)
        targets = list(map(self._targets, texts))
        for text, entries in zip(texts, targets, strict=True):
            for entry in entries:
                if len(entry.tries) < _TRIES_BESIDE_AN_EDIT and text.digest not in entry.tries:
                    entry.tries += (text.digest,)
                    entry.own_tries += text.author == entry.author
        return targets

    def recognise(self, texts: Sequence[Fingerprint]) -> list[Recognition]:
        """Remember the `texts` of one request, and say of each whether it is part of a probe or of a wave."""
        return [
            Recognition(not text.blocked and _is_probing(text, targets), self._wave(text))
            for text, targets in zip(texts, self.remember(texts), strict=True)
        ]

    def expire(self) -> None:
        """Forget what is too old."""
        for index in (self._blocked, self._recent):
            index.expire(self.clock())

    def _targets(self, text: Fingerprint) -> list[Entry]:
        shared = self._blocked.sharing_triples(text)
        candidates = shared.keys() | self._blocked.of_author(text.author)[-_OWN_TEXTS_COMPARED:]
        return [each for each in candidates if each.digest != text.digest and _is_try(text, each, shared[each])]

    def _wave(self, text: Fingerprint) -> str | None:
        if not text.distinctive:
            return None
        copies = [each for each in self._recent.sharing_triples(text) if each.likeness(text) >= _WAVE_LIKENESS]
        wave = min((each.wave for each in copies if each.wave is not None), default=None)
        if wave is None:
            if len(copies) < _WAVE_TEXTS or len({each.author for each in copies}) < _WAVE_AUTHORS:
                return None
            wave = min(copies, key=lambda each: (each.time, each.digest)).digest
        for each in copies:
            each.wave = wave
        return f"{wave:016x}"


def _is_try(text: Fingerprint, blocked: Entry, shared_triples: int) -> bool:
    if text.author == blocked.author:
        return (
            shared_triples >= _OWN_PASSAGE_TRIPLES
            or blocked.likeness(text) >= _OWN_LIKENESS
            or blocked.share_in(text) >= _OWN_WORDS_KEPT
        )
    if blocked.length < _LEAST_WORDS:
        return False
    inner_triples = len(blocked.keys) - 2
    holds_all = inner_triples <= shared_triples and blocked.share_in(text) == 1
    return shared_triples >= _PASSAGE_TRIPLES or holds_all or blocked.likeness(text) >= _LIKENESS


def _is_probing(text: Fingerprint, targets: Sequence[Entry]) -> bool:
    own = [each for each in targets if each.author == text.author]
    enough = _TRIES_BESIDE_AN_EDIT if own else FREE_TRIES + 1
    return any(each.own_tries > FREE_TRIES for each in own) or any(len(each.tries) >= enough for each in targets)


def _held(action: Action | None) -> Action | None:
    return Action.HOLD if action is Action.ALLOW else action
