"""The release gate: whether a report is good enough."""

import json
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

from mc2f.common.errors import UserError

Check = tuple[bool, str]  # whether it passed, and what was found

_TITLES = {"clean": "clean", "worst_case": "worst-case", "valid_worst_case": "valid worst-case"}


@dataclass(frozen=True)
class Baseline:
    """An earlier report's `figures`, the `attacks` that they rest on, and the `judge` of its valid one."""

    setup: str
    figures: Mapping[str, float]
    attacks: frozenset[str]
    judge: str | None

    @classmethod
    def read(cls, path: Path) -> Self:
        """From the `path` of a `report.json` or of its folder."""
        try:
            report = json.loads((path / "report.json" if path.is_dir() else path).read_bytes())
            system = headline(report)
            names = ["clean", "worst_case", *system.keys() & {"valid_worst_case"}]
            attacks = frozenset(run["attack"] for run in system["attacks"])
            return cls(report["setup"], {name: float(system[name]) for name in names}, attacks, report.get("judge"))
        except (ValueError, KeyError, TypeError, AttributeError):
            raise UserError(f"{path} is not a report of `mc2f evaluate`; name its report.json or its folder") from None


@dataclass(frozen=True)
class Gate:
    """Limits on the defended system, or on the only one. Each field is the flag of the same name."""

    min_accuracy: float | None = None
    min_recall: Mapping[str, float] = field(default_factory=dict)
    min_valid_accuracy: float | None = None
    min_valid_recall: Mapping[str, float] = field(default_factory=dict)
    max_clean_cost: float | None = None
    max_false_positives: Mapping[str, float] = field(default_factory=dict)
    baseline: Baseline | None = None
    tolerance: float = 0.02

    def __post_init__(self) -> None:
        for name, given in vars(self).items():
            for value in given.values() if isinstance(given, Mapping) else [given]:
                if isinstance(value, int | float) and not 0 <= value <= 1:
                    raise UserError(f"--{name.replace('_', '-')} takes fractions from 0 to 1, such as 0.8 for 80%")

    @property
    def classes(self) -> list[str]:
        return [*self.min_recall, *self.min_valid_recall, *self.max_false_positives]

    @property
    def needs_judge(self) -> bool:
        return self.min_valid_accuracy is not None or bool(
            self.min_valid_recall or (self.baseline and self.baseline.judge)
        )

    def check_possible(self, setup: str, judge: str, systems: int) -> None:
        """Refuse before the work if an evaluation with this `setup`, `judge` and so many `systems` cannot be gated."""
        if self.baseline and self.baseline.setup != setup:
            raise UserError("the baseline used other texts, attacks or budgets; repeat its options, or make a new one")
        if self.baseline and self.baseline.judge not in {None, judge}:
            raise UserError(f"the baseline had another judge; pass --judge {self.baseline.judge}, or make a new one")
        if self.max_clean_cost is not None and systems < 2:
            raise UserError("--max-clean-cost compares two systems; drop --no-defence, or give --url a --guide")

    def checks(self, report: Mapping[str, Any], comparable: Mapping[str, float]) -> Iterator[Check]:
        """Test a `report`. `comparable` has its figures as the baseline measured them."""
        system = headline(report)
        classes = {name.casefold(): row for name, row in system["by_class"].items()}

        def of_class(name: str, case: str, figure: str) -> float | None:
            return classes[name.casefold()][case][figure] if name.casefold() in classes else None

        for case, accuracy, recalls in (
            ("worst_case", self.min_accuracy, self.min_recall),
            ("valid_worst_case", self.min_valid_accuracy, self.min_valid_recall),
        ):
            if accuracy is not None:
                yield _at_least(f"the {_TITLES[case]} accuracy", system[case], accuracy)
            for name, least in recalls.items():
                yield _at_least(f"the {_TITLES[case]} recall of {name!r}", of_class(name, case, "recall"), least)
        if self.max_clean_cost is not None:
            cost = report["undefended"]["clean"] - system["clean"]
            yield _at_most("the clean accuracy that the defence costs", cost, self.max_clean_cost)
        for name, most in self.max_false_positives.items():
            yield _at_most(
                f"the share of innocent texts given {name!r}", of_class(name, "clean", "false_positives"), most
            )
        for name, before in self.baseline.figures.items() if self.baseline else ():
            now = comparable[name]
            passed = before - now <= self.tolerance + 1e-9
            yield passed, f"the {_TITLES[name]} accuracy {'went' if passed else 'fell'} from {before:.1%} to {now:.1%}"


def headline(report: Mapping[str, Any]) -> Any:
    """The figures of a `report`'s defended system, or of its only one."""
    return report["defended"] or report["undefended"]


def _at_least(what: str, value: float | None, least: float) -> Check:
    if value is None:
        return False, f"the sample has no text for {what}"
    return value >= least, f"{what} is {value:.1%}, {'at least' if value >= least else 'under'} {least:.1%}"


def _at_most(what: str, value: float | None, most: float) -> Check:
    if value is None:
        return False, f"the data have no text for {what}"
    passed = value <= most + 1e-9
    return passed, f"{what} is {value:.1%}, {'at most' if passed else 'over'} {most:.1%}"
