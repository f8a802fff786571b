"""Flags that say which model to run, and how."""

import os
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated, Any

from typer import Option

from mc2f.cli.flags.common import parse_fractions, parse_label_map
from mc2f.models.options import Device, ModelSpec, OnFlag, Precision, Runtime, TaskName, TextFormat


def _source(help: str, *names: str, **more: Any) -> Any:
    return Option(*names, help=help, rich_help_panel="A classifier in place of a bundle", **more)


def _running(help: str, *names: str, **more: Any) -> Any:
    return Option(*names, help=help, rich_help_panel="Running the model", **more)


@dataclass(frozen=True)
class SourceFlags:
    classifier: Annotated[
        str | None, _source("A Hugging Face sequence classifier, behind the reader.", metavar="ID_OR_PATH")
    ] = None
    revision: Annotated[str | None, _source("Its branch, tag or commit.", show_default="main")] = None
    task: Annotated[TaskName | None, _source("What its logits mean.", show_default="as its config says")] = None
    label_map: Annotated[
        list[str] | None, _source("Other names for labels, as in LABEL_0=ham,LABEL_1=spam.", metavar="OLD=NEW,...")
    ] = None

    def spec(self, bundle: Path | None) -> ModelSpec:
        """The model that these flags name, or else the `bundle`, or else the one in MC2F_BUNDLE."""
        if not (bundle or self.classifier) and os.environ.get("MC2F_BUNDLE"):
            bundle = Path(os.environ["MC2F_BUNDLE"])
        return ModelSpec(
            bundle=bundle,
            classifier=self.classifier,
            revision=self.revision,
            task=self.task,
            label_map=parse_label_map(self.label_map),
        )


@dataclass(frozen=True)
class ModelFlags:
    device: Annotated[Device, _running("Where to run; auto takes a GPU if there is one.")] = Device.AUTO
    runtime: Annotated[
        Runtime, _running("What runs the encoder; auto takes ONNX Runtime on a CPU, torch on a GPU.")
    ] = Runtime.AUTO
    precision: Annotated[
        Precision,
        _running("The encoder's arithmetic; auto takes int8 on a CPU, unless the bundle was calibrated in another."),
    ] = Precision.AUTO
    no_defence: Annotated[bool, _running("Run the classifier alone.", "--no-defence")] = False
    on_flag: Annotated[OnFlag, _running("Purify a flagged text, mark it for review, or only report it.")] = (
        OnFlag.PURIFY
    )
    protect: Annotated[
        list[str] | None,
        _running("A harmful label, which the defence never takes away. Repeatable.", metavar="CLASS"),
    ] = None
    harmless: Annotated[
        list[str] | None,
        _running("A label that only describes a text, and never blocks it. Repeatable.", metavar="CLASS"),
    ] = None
    threshold: Annotated[
        list[str] | None, _running("Give this label from this probability on. Repeatable.", metavar="LABEL=P")
    ] = None
    terms: Annotated[
        Path | None, _running("Your own words: a table with the columns term and action (keep or watch).")
    ] = None
    language: Annotated[
        str | None, _running("The reader's default language, such as de.", show_default="the bundle's, or en")
    ] = None
    text_format: Annotated[TextFormat, _running("The markup that texts are written in.")] = TextFormat.TEXT
    full_depth: Annotated[bool, _running("Take every text through the whole encoder.", "--full-depth")] = False

    def spec(self, bundle: Path | None, source: SourceFlags | None = None) -> ModelSpec:
        """The model that `source` or `bundle` names, to be run as these flags say."""
        return replace(
            (source or SourceFlags()).spec(bundle),
            device=self.device,
            runtime=self.runtime,
            precision=self.precision,
            defence=not self.no_defence,
            on_flag=self.on_flag,
            protect=tuple(self.protect or ()),
            harmless=tuple(self.harmless or ()),
            thresholds=parse_fractions(self.threshold, "--threshold"),
            terms=self.terms,
            language=self.language,
            text_format=self.text_format,
            full_depth=self.full_depth,
        )
