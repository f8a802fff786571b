"""Groups of near-duplicate texts, in time that grows in step with their total length.

MinHash (Broder, 1997) proposes a few earlier texts that share many character 4-grams with a text, and the edit
distance decides. Every member is close to the first text of its group, so a chain of small edits joins nothing.
"""

import unicodedata
from collections.abc import Sequence
from zlib import crc32

import numpy as np
import regex
from datasketch import MinHash
from numpy.typing import NDArray
from rapidfuzz.distance import Levenshtein

MOST_EDITED_SHARE = 0.2
MOST_EDITS = 60  # however long the texts are, so that shared padding does not hide a different point

_GRAM = 4
_BANDS, _HASHES_A_BAND = 12, 3
_HASHED_CHARACTERS = 1000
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
    sketches = MinHash.generator(map(_grams, texts), num_perm=_BANDS * _HASHES_A_BAND, hashfunc=crc32)
    hashes = np.array([sketch.digest() for sketch in sketches]).reshape(len(texts), _BANDS, _HASHES_A_BAND)
    found = (np.unique(band, axis=0, return_index=True, return_inverse=True) for band in hashes.swapaxes(0, 1))
    return np.stack([firsts[inverse.ravel()] for _, firsts, inverse in found], axis=1)


def _grams(text: str) -> list[bytes]:
    start = text[:_HASHED_CHARACTERS].ljust(_GRAM)
    return [start[at : at + _GRAM].encode() for at in range(len(start) - _GRAM + 1)]
