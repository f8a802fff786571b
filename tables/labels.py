"""Labels as people type and export them."""

import re
import unicodedata
from collections import Counter
from collections.abc import Sequence
from typing import Any

from mc2f.tables.cells import as_text, is_blank
from mc2f.tables.table import TableError

_WHOLE_NUMBER = re.compile(r"(-?\d+)[.,]0{1,2}")


def label_of(value: Any) -> str | None:
    """The class in a cell: a name, a number, a list of one name, or an object in which one class is true."""
    if isinstance(value, dict):
        if not all(isinstance(weight, int | float | None) for weight in value.values()):
            raise TableError("the label is an object; name its field, as in --label-column outer.inner")
        value = [name for name, weight in value.items() if weight and weight > 0.5]
    if isinstance(value, list):
        if len(value) > 1:
            raise TableError(f"the row has {len(value)} labels, and a text can have one; keep one label a row")
        return label_of(value[0]) if value else None
    if is_blank(value):
        return None
    name = unicodedata.normalize("NFC", " ".join(as_text(value).split()))
    return whole[1] if (whole := _WHOLE_NUMBER.fullmatch(unicodedata.normalize("NFKC", name))) else name


def usual_spellings(labels: Sequence[str]) -> dict[str, str]:
    """For each spelling, the commonest among those that differ only in letter case, width or a closing period."""
    usual: dict[str, str] = {}
    counts = Counter(labels)
    ranked = sorted(counts, key=lambda label: (-counts[label], len(label), not label.islower(), label))
    return {
        label: usual.setdefault(unicodedata.normalize("NFKC", label).casefold().removesuffix("."), label)
        for label in ranked
    }
