"""Flags that several commands share."""

from pathlib import Path
from typing import Annotated

from typer import Option

from mc2f.models.options import Device, LoadOptions, OnFlag, Precision, Runtime

_MODEL = "Running the model"

BundleOption = Annotated[Path | None, Option(help="Bundle folder.", show_default="the shipped sentiment bundle")]
OverwriteOption = Annotated[bool, Option("--overwrite", help="Replace a finished output.")]
SeedOption = Annotated[int, Option(min=0, max=2**32 - 1, help="Seed of every random choice.")]
LabelMapOption = Annotated[
    list[str] | None, Option(metavar="LABEL=CLASS,...", help="The class that each label in the files stands for.")
]
SynonymsOption = Annotated[
    Path | None, Option(help="Table of word swaps: a word and its space-separated neighbours on each row.")
]

DeviceOption = Annotated[Device, Option(help="Where to run; auto takes a GPU if there is one.", rich_help_panel=_MODEL)]
RuntimeOption = Annotated[
    Runtime,
    Option(help="What runs the encoder; auto takes ONNX Runtime on a CPU, torch on a GPU.", rich_help_panel=_MODEL),
]
PrecisionOption = Annotated[
    Precision,
    Option(
        help="The encoder's arithmetic; auto takes int8 on a CPU, unless the bundle was calibrated in another.",
        rich_help_panel=_MODEL,
    ),
]
NoDefenceOption = Annotated[
    bool, Option("--no-defence", help="Run the bundle's classifier alone.", rich_help_panel=_MODEL)
]
OnFlagOption = Annotated[
    OnFlag, Option(help="Purify a flagged text, mark it for review, or only report it.", rich_help_panel=_MODEL)
]
ProtectOption = Annotated[
    list[str] | None,
    Option(metavar="CLASS", help="A label that the defence never takes away. Repeatable.", rich_help_panel=_MODEL),
]


def load_options(
    device: Device, runtime: Runtime, precision: Precision, no_defence: bool, on_flag: OnFlag, protect: list[str] | None
) -> LoadOptions:
    return LoadOptions(
        device=device,
        runtime=runtime,
        precision=precision,
        defence=not no_defence,
        on_flag=on_flag,
        protect=protect or (),
    )
