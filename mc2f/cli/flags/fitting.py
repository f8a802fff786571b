"""Flags of the commands that fit or calibrate a defence."""

from collections.abc import Iterable
from typing import Annotated

from typer import Option

from mc2f.cli.flags.common import parse_fractions
from mc2f.training.settings import MAX_CLEAN_LOSS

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


def parse_label_rates(entries: Iterable[str] | None) -> dict[str, float]:
    """The `LABEL=R` `entries` of --label-rate."""
    return parse_fractions(entries, "--label-rate")
