"""Groups of near-duplicate texts, in time that grows in step with their total length.

MinHash (Broder, 1997) proposes a few earlier texts that share many character 4-grams with a text, and the edit
distance decides. Every member is close to the first text of its group, so a chain of small edits joins nothing.
"""

import unicodedata
from collections.abc import Sequence

import numpy as np
import regex
from numpy.typing import NDArray
from rapidfuzz.distance import Levenshtein

MOST_EDITS, MOST_EDITED_SHARE = 60, 0.2  # the first, so that long shared padding does not hide a different point

_GRAM = 4
_BANDS, _HASHES_A_BAND = 12, 3
_HASHED_CHARACTERS = 1000
_TEXTS_AT_ONCE = 500
_GAP = regex.compile(r"[\s\p{P}]{2,}|[^\S ]|\p{P}")
_LONG_NUMBER = regex.compile(r"\d{3,}")


def near_duplicates(texts: Sequence[str]) -> list[list[int]]:
    """The indices of `texts`, in groups. Groups and members keep the order of `texts`."""
    forms = list(map(_plain, texts))
    distinct = list(dict.fromkeys(forms))
    leaders: list[int] = []
    for index, (form, earlier) in enumerate(zip(distinct, _candidates(distinct), strict=True)):
        near = sorted({leaders[other] for other in earlier.tolist() if other < index})
        leaders.append(next((leader for leader in near if _is_near(form, distinct[leader])), index))
    leader_of = dict(zip(distinct, leaders, strict=True))
    groups: dict[int, list[int]] = {}
    for index, form in enumerate(forms):
        groups.setdefault(leader_of[form], []).append(index)
    return list(groups.values())


def _plain(text: str) -> str:
    """A text without what a campaign varies for free: letter case and style, punctuation and long numbers."""
    # In pieces, because normalising takes quadratic time in a run of combining marks.
    folded = "".join(unicodedata.normalize("NFKC", text[at : at + 1000]) for at in range(0, len(text), 1000))
    return _GAP.sub(" ", _LONG_NUMBER.sub("0", folded.casefold())).strip() or text


def _is_near(one: str, other: str) -> bool:
    most = min(MOST_EDITS, int(MOST_EDITED_SHARE * max(len(one), len(other))))
    return Levenshtein.distance(one, other, score_cutoff=most) <= most


def _candidates(texts: Sequence[str]) -> NDArray[np.intp]:
    """For each text and band, the first text that has the same hashes in that band: (texts, bands)."""
    keys = np.zeros((len(texts), _BANDS), np.uint64)
    for start in range(0, len(texts), _TEXTS_AT_ONCE):
        keys[start : start + _TEXTS_AT_ONCE] = _band_keys(texts[start : start + _TEXTS_AT_ONCE])
    found = (np.unique(band, return_index=True, return_inverse=True) for band in keys.T)
    return np.stack([firsts[inverse] for _, firsts, inverse in found], axis=1)


def _band_keys(texts: Sequence[str]) -> NDArray[np.uint64]:
    """Each band's MinHash values as one number, for all `texts` at once: (texts, bands)."""
    parts = [text[:_HASHED_CHARACTERS].ljust(_GRAM) for text in texts]
    points = np.frombuffer("".join(parts).encode("utf-32-le"), np.uint32)
    odd = np.random.default_rng(0).integers(2**32, size=(_BANDS + 1, _GRAM), dtype=np.uint32) | 1
    grams = np.lib.stride_tricks.sliding_window_view(points, _GRAM) @ odd[-1]
    ends = np.cumsum(list(map(len, parts)))[:-1]
    across = (ends[:, None] - np.arange(1, _GRAM)).ravel()  # these grams hold characters of two texts
    grams = np.delete(grams ^ (grams >> 15), across)
    starts = np.concatenate([[0], ends]) - (_GRAM - 1) * np.arange(len(parts))
    keys = np.zeros((len(texts), _BANDS), np.uint64)
    for band in range(_BANDS):
        for factor in odd[band, :_HASHES_A_BAND]:
            keys[:, band] = keys[:, band] * np.uint64(0x9E3779B97F4A7C15) + np.minimum.reduceat(grams * factor, starts)
    return keys
