"""The release gate: whether a report is good enough."""

import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from mc2f.common.errors import UserError


@dataclass(frozen=True)
class Gate:
    """Floors on the worst case of the defended system, or of the only one; and how far it may fall from a baseline."""

    accuracy: float | None
    recalls: Mapping[str, float]
    baseline: Mapping[str, Any] | None
    tolerance: float

    @classmethod
    def parse(cls, accuracy: float | None, recalls: Sequence[str], baseline: Path | None, tolerance: float) -> Self:
        try:
            floors = {name.strip(): float(value) for name, value in (entry.rsplit("=", 1) for entry in recalls)}
        except ValueError:
            raise UserError("--min-recall takes CLASS=FRACTION, such as spam=0.8") from None
        if not all(0 <= value <= 1 for value in (accuracy or 0, tolerance, *floors.values())):
            raise UserError(
                "--min-accuracy, --min-recall and --tolerance take fractions from 0 to 1, such as 0.8 for 80%"
            )
        return cls(accuracy, floors, _read(baseline) if baseline else None, tolerance)

    def check_comparable(self, setup: str) -> None:
        if self.baseline and self.baseline["setup"] != setup:
            raise UserError("the baseline used other texts, attacks or budgets; repeat its options, or make a new one")

    def failures(self, report: Mapping[str, Any]) -> Iterator[str]:
        system = headline(report)
        if self.accuracy is not None and system["worst_case"] < self.accuracy:
            yield f"the worst-case accuracy is {system['worst_case']:.1%}, under {self.accuracy:.1%}"
        recalls = {name.casefold(): row["worst_case"]["recall"] for name, row in system["by_class"].items()}
        for name, floor in self.recalls.items():
            if (recall := recalls[name.casefold()]) is None:
                yield f"the sample has no text of the class {name!r}"
            elif recall < floor:
                yield f"the worst-case recall of {name!r} is {recall:.1%}, under {floor:.1%}"
        for key, title in (("clean", "clean"), ("worst_case", "worst-case")) if self.baseline else ():
            before = headline(self.baseline or {})[key]
            if before - system[key] > self.tolerance + 1e-9:
                yield f"the {title} accuracy fell from {before:.1%} to {system[key]:.1%}"


def headline(report: Mapping[str, Any]) -> Any:
    return report["defended"] or report["undefended"]


def _read(path: Path) -> Mapping[str, Any]:
    try:
        report = json.loads((path / "report.json" if path.is_dir() else path).read_bytes())
        system = headline(report)
        kept = {"clean": float(system["clean"]), "worst_case": float(system["worst_case"])}
        return {"setup": report["setup"], "defended": kept}
    except (ValueError, KeyError, TypeError):
        raise UserError(f"{path} is not a report of `mc2f evaluate`; name its report.json or its folder") from None
