"""The kinds of output, and how an earlier one is recognised. `--overwrite` removes nothing else."""

import json
from collections.abc import Callable, Collection
from dataclasses import dataclass
from pathlib import Path
from typing import Any


@dataclass(frozen=True)
class FolderKind:
    """`files` names the files of such an output in a folder, and none if the folder holds no such output."""

    noun: str
    files: Callable[[Path], Collection[str]]


@dataclass(frozen=True)
class FileKind:
    """`recognises` tells whether a file is such an output."""

    noun: str
    recognises: Callable[[Path], bool]


def _record(path: Path, *keys: str) -> dict[str, Any]:
    """The JSON object in a file, if it has a format version and `keys`, and otherwise an empty one."""
    try:
        content = json.loads(path.read_bytes()) if path.is_file() else None
    except (ValueError, RecursionError):
        return {}
    return content if isinstance(content, dict) and content.keys() >= {"format_version", *keys} else {}


def _bundle_files(folder: Path) -> Collection[str]:
    checksums = _record(folder / "manifest.json", "fingerprint", "classifier", "checksums").get("checksums")
    return {"manifest.json", *checksums} if isinstance(checksums, dict) else ()


def _report(noun: str, record: str, key: str, *others: str) -> FolderKind:
    return FolderKind(noun, lambda folder: (record, *others) if _record(folder / record, key) else ())


def _is_pairs(path: Path) -> bool:
    layouts = [["text", "label", "original"], ["text", "labels", "original"]]
    try:
        with path.open("rb") as lines:
            return all(list(json.loads(line)) in layouts for line in lines)
    except (ValueError, TypeError, RecursionError):
        return False


BUNDLE = FolderKind("bundle", _bundle_files)
REPORT = _report("evaluation report", "report.json", "undefended", "report.html", "examples.jsonl")
GEOMETRY = _report("geometry study", "geometry.json", "overall", "geometry.html")
PAIRS = FileKind("export of attacked texts", _is_pairs)
