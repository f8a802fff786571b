"""Single flags that several commands share, and the parsing of their values."""

from collections.abc import Iterable
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from mc2f.common.errors import UserError
from mc2f.training.settings import MAX_CLEAN_LOSS

_DEFAULT_BUNDLE = "$MC2F_BUNDLE, or else builtin:sentiment"
_BUNDLE = "A bundle's folder, or a shipped one: builtin:sentiment or builtin:abuse."

BundleOption = Annotated[Path | None, Option(help=_BUNDLE, show_default=_DEFAULT_BUNDLE)]
BundleArgument = Annotated[Path | None, Argument(help=_BUNDLE, show_default=_DEFAULT_BUNDLE)]
OverwriteOption = Annotated[bool, Option("--overwrite", help="Replace a finished output.")]
SeedOption = Annotated[int, Option(min=0, max=2**32 - 1, help="Seed of every random choice.")]
LabelMapOption = Annotated[
    list[str] | None, Option(metavar="LABEL=CLASS,...", help="The class that each label in the files stands for.")
]
SynonymsOption = Annotated[
    Path | None, Option(help="Table of word swaps: a word and its space-separated neighbours on each row.")
]

# Those of the commands that fit or calibrate a defence.
FprOption = Annotated[float, Option(help="Share of clean texts to flag.")]
LabelRateOption = Annotated[
    list[str] | None,
    Option(metavar="LABEL=R", help="Set this label's threshold so that at most this share of ordinary texts gets it."),
]
ModelNameOption = Annotated[
    str | None, Option(help="Whose records to use, if an audit or review file holds those of several models.")
]
RevisionOption = Annotated[str | None, Option(help="The classifier's branch, tag or commit.", show_default="main")]
PairCountOption = Annotated[
    int | None,
    Option(
        "--pair-count",
        "--counterparts",
        min=0,
        help="Successful attacks to fit the defence to.",
        show_default="up to 2000, within a budget of work",
    ),
]
MaxCleanLossOption = Annotated[
    float | None,
    Option(metavar="POINTS", help="Most clean accuracy that hardening may cost.", show_default=f"{MAX_CLEAN_LOSS:g}"),
]
FlowStepsOption = Annotated[int, Option(min=1, help="Most steps in fitting flow and metric.")]


def parse_pairs(entries: Iterable[str] | None, usage: str) -> dict[str, str]:
    """Read `a=x,b=y` `entries`, or refuse them with `usage`. An entry with one `=` is one pair, commas and all."""
    pairs = [pair for entry in entries or () for pair in (entry.split(",") if entry.count("=") > 1 else [entry])]
    parsed = [[side.strip() for side in pair.split("=")] for pair in pairs]
    if not all(len(sides) == 2 and all(sides) for sides in parsed):
        raise UserError(usage)
    return {sides[0]: sides[1] for sides in parsed}


def parse_label_map(entries: Iterable[str] | None) -> dict[str, str]:
    return parse_pairs(entries, "--label-map takes LABEL=CLASS pairs, such as 0=ham,1=spam")


def parse_fractions(entries: Iterable[str] | None, flag: str) -> dict[str, float]:
    """The `LABEL=number` `entries` of a `flag`."""
    usage = f"{flag} takes a label and a fraction between 0 and 1, such as {flag} spam=0.05"
    try:
        return {label: float(value) for label, value in parse_pairs(entries, usage).items()}
    except ValueError:
        raise UserError(usage) from None
