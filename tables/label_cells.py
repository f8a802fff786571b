"""Labels as people type and export them."""

import json
import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence
from functools import lru_cache
from typing import Any

from mc2f.tables.contents import TableError, as_text, is_blank
from mc2f.tables.names import fold

_WHOLE_NUMBER = re.compile(r"(-?\d+)[.,]0{1,2}")
_NUMBER = re.compile(r"(?:[0-9]*[.,])?[0-9]+(?:e[-+]?[0-9]+)?")
_BRACKETED = re.compile(r"\[(.*)\]|\((.*)\)|\{(.*)\}", re.DOTALL)
_QUOTED_OR_BARE = re.compile(r"""\s*(?:"([^"]*)"|'([^']*)'|([^,;|\n]+))""")
_FIELD = re.compile(r"""(?:"([^"]*)"|'([^']*)')\s*:\s*([\w.+-]+)""")

_YES = frozenset({"1", "true", "t", "yes", "y", "x", "\u2713", "\u2714"})
_NO = frozenset({"0", "false", "f", "no", "n", "-", ""})
# What spreadsheets, databases and data frames write for a missing value.
_MISSING = frozenset(
    {"n/a", "n.a", "#n/a", "#na", "<na>", "nan", "null", "(null)", "<null>", "\\n", "undefined", "(blank)"}
    | {"#value!", "#ref!", "#name?", "#div/0!", "#num!", "#null!"}
)
# These can be classes too: NA is also North America, and abuse corpora call their harmless class `none`.
_PERHAPS_MISSING = frozenset({"na", "none", "nil", "tbd", "?", "??", "???", "-", "--", "\u2013", "\u2014", ""})
_LONGEST_LABEL = 1000
_RARE = 0.25  # of the rows that the other classes have on average


def label_of(value: Any) -> str | None:
    """The class in a cell: a name, a number, a list of one name, or an object in which one class is true."""
    if isinstance(value, dict):
        value = _true_fields(value)
    if isinstance(value, list):
        if len(value) > 1:
            raise TableError(f"the row has {len(value)} labels, and a text can have one; keep one label a row")
        return label_of(value[0]) if value else None
    return None if is_blank(value) else _name_in(as_text(value))


@lru_cache(maxsize=1024)
def _name_in(cell: str) -> str:
    if len(name := " ".join(cell.split())) > _LONGEST_LABEL:
        raise TableError(f"the label has over {_LONGEST_LABEL:,} characters; choose another --label-column")
    name = unicodedata.normalize("NFC", name)
    return whole[1] if (whole := _WHOLE_NUMBER.fullmatch(unicodedata.normalize("NFKC", name))) else name


def holds_several(value: Any) -> bool:
    """Whether a cell is a real list or object, as in JSON or Parquet, with more than one label."""
    if isinstance(value, dict):
        return _is_weights(value) and len(_true_fields(value)) > 1
    return isinstance(value, list) and len(value) > 1


def looks_like_a_list(label: str) -> bool:
    return bool(_BRACKETED.fullmatch(label)) or ";" in label or "|" in label


def labels_of(value: Any) -> tuple[str, ...] | None:
    """The labels in a cell: a list or an object, real or written out, or names between commas, semicolons or bars.

    An empty cell or list holds no label. None stands for a cell such as `n/a`, whose labels are not known.
    """
    if isinstance(value, str):
        if _key(value) in _MISSING:
            return None
        value = [] if _key(value) in _PERHAPS_MISSING else _parsed(value.strip())
    if isinstance(value, dict):
        value = _true_fields(value)
    names = (label_of(item) for item in (value if isinstance(value, list) else [value]))
    return tuple(name for name in names if name is not None)


def is_mark(value: Any) -> bool:
    """Whether a cell is a plain yes or no: 0 or 1, true or false, x or blank."""
    return not isinstance(value, dict | list) and len(as_text(value)) < 20 and fold(label_of(value) or "") in _YES | _NO


def mark_of(value: Any, column: str) -> bool | None:
    """Whether a cell of a label's own column gives that label. A share of raters does from one half on.

    None stands for a row that was not labelled: `n/a`, or -1 as in Jigsaw's test labels.
    """
    cell = fold(as_text(value) if isinstance(value, dict | list) else label_of(value) or "")
    if cell in _YES or cell in _NO:
        return cell in _YES
    if _NUMBER.fullmatch(cell) and (share := float(cell.replace(",", "."))) <= 1:
        return share >= 0.5
    if cell == "-1" or _key(cell) in _MISSING | _PERHAPS_MISSING:
        return None
    raise TableError(
        f"the label column {column[:40]!r} holds {cell[:40]!r}; "
        "where each label has a column, write 1 or 0, true or false, yes or no, or x and leave the rest blank"
    )


def missing_values(labels: Iterable[str]) -> set[str]:
    """Those of the `labels`, one a row, that stand for a missing value and not for a class."""
    counts = Counter(labels)
    classes = {label: count for label, count in counts.items() if _key(label) not in _MISSING | _PERHAPS_MISSING}
    numbered = len(classes) > 1 and all(label.lstrip("-").isdecimal() for label in classes)
    usual = sum(classes.values()) / max(len(set(map(_key, classes))), 1)
    rows = Counter[str]()
    for label, count in counts.items():
        rows[_key(label)] += count
    return {
        label
        for label in counts.keys() - classes.keys()
        if _key(label) in _MISSING or numbered or rows[_key(label)] < _RARE * usual
    }


def usual_spellings(labels: Sequence[str]) -> dict[str, str]:
    """For each spelling, the commonest among those that differ only in letter case, width or a closing period."""
    usual: dict[str, str] = {}
    counts = Counter(labels)
    ranked = sorted(counts, key=lambda label: (-counts[label], len(label), not label.islower(), label))
    return {label: usual.setdefault(_key(label), label) for label in ranked}


def _key(label: str) -> str:
    return unicodedata.normalize("NFKC", label[:_LONGEST_LABEL]).strip().casefold().removesuffix(".")


def _is_weights(value: dict[str, Any]) -> bool:
    return all(isinstance(weight, int | float | None) for weight in value.values())


def _true_fields(value: dict[str, Any]) -> list[str]:
    if not _is_weights(value):
        raise TableError("the label is an object; name its field, as in --label-column outer.inner")
    return [name for name, weight in value.items() if weight and weight > 0.5]


def _parsed(cell: str) -> Any:
    """A list or an object as JSON, Python, NumPy or PostgreSQL print it, or names between separators."""
    if bracketed := _BRACKETED.fullmatch(cell):
        try:
            return json.loads(cell)
        except (ValueError, RecursionError):
            cell = bracketed[bracketed.lastindex or 1]
        if bracketed[3] and (fields := _FIELD.findall(cell)):
            return [double or single for double, single, weight in fields if mark_of(weight, double or single)]
        if not re.search(r"[^\d\s]", cell):
            return cell.split()
    elif _WHOLE_NUMBER.fullmatch(cell) and "." in cell:
        return [cell]
    elif separator := next((mark for mark in ";|" if mark in cell), None):
        return cell.split(separator)  # beside these, a comma belongs to a name
    return ["".join(groups) for groups in _QUOTED_OR_BARE.findall(cell)]
