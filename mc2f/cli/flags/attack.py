"""Flags of the commands that attack."""

from collections.abc import Mapping, Sequence
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from mc2f.common.errors import UserError
from mc2f.models.options import Device, Runtime
from mc2f.tables import Dataset, TableError, TableOptions, read_dataset
from mc2f.training.evaluation.suites import Protocol

if TYPE_CHECKING:
    from mc2f.training.attacks.meaning.judge import Judge
    from mc2f.training.attacks.search_space import Attack
    from mc2f.training.evaluation.subject import Subject

PANEL = "Attacking"
MASKED_LM = "distilbert/distilbert-base-uncased"
JUDGE = "facebook/bart-large-mnli"
SENTENCE_ENCODER = "sentence-transformers/all-MiniLM-L6-v2"

LimitOption = Annotated[int, Option(min=1, help="Texts to attack, as a stratified sample.", rich_help_panel=PANEL)]
ProtocolOption = Annotated[Protocol, Option(help="Whether --max-changed applies.", rich_help_panel=PANEL)]
MaxChangedOption = Annotated[
    float, Option(min=0.001, max=1, help="Share of a text's words that may change.", rich_help_panel=PANEL)
]
BudgetOption = Annotated[int, Option(min=2, help="Queries for each text and attack.", rich_help_panel=PANEL)]
MaskedLmOption = Annotated[str, Option(help="Model that guesses words for BERT-Attack and BAE.", rich_help_panel=PANEL)]
SentenceEncoderOption = Annotated[
    str, Option(help="Model for the published attacks' similarity limits.", rich_help_panel=PANEL)
]


def require_report_extra() -> None:
    if not all(map(find_spec, ("jinja2", "matplotlib", "py3langid", "umap"))):
        raise UserError("reports need more packages; install mc2f's `report` extra, as in pip install '.[cpu,report]'")


def open_attacks(
    table: Mapping[str, Sequence[str]] | None, masked_lm: str, sentence_encoder: str, device: Device, runtime: Runtime
) -> "dict[str, Attack]":
    """The catalogue, with swaps from the `table`. The two models load on the `device` when an attack needs them."""
    from mc2f.models.runtimes import Backend, resolve_backend
    from mc2f.training.attacks.candidates.masked import MaskedWords
    from mc2f.training.attacks.catalogue import catalogue
    from mc2f.training.attacks.constraints import Similarity

    backend = Backend(device, runtime)
    return catalogue(
        table, MaskedWords(masked_lm, resolve_backend(backend).device), Similarity(sentence_encoder, backend)
    )


def open_judge(source: str, device: Device) -> "Judge":
    """The judge of meaning, with the model `source` on a `device`, or with its rules alone."""
    from mc2f.models.runtimes import Backend, resolve_backend
    from mc2f.training.attacks.meaning.entailment import Entailment
    from mc2f.training.attacks.meaning.judge import Judge
    from mc2f.training.evaluation.design import RULES_ONLY

    return Judge(None if source == RULES_ONLY else Entailment(source, resolve_backend(Backend(device)).device))


def read_for(subject: "Subject", dataset: Dataset, paths: Sequence[Path], options: TableOptions) -> Dataset:
    """The `dataset`, or its `paths` read again if one column holds the several labels of the `subject`'s head.

    That is a column of lists such as "toxic,insult", or one of 0 and 1 that is named after a label.
    """
    if subject.exclusive or dataset.labels is None or not all(path.is_file() or path.is_dir() for path in paths):
        return dataset
    try:
        again = read_dataset(paths, options, labelled=True, multi_label=True)
    except TableError:
        return dataset
    known = {label.casefold() for label in subject.labels}
    return again if {label.casefold() for label in again.label_names} <= known else dataset
