"""Flags of the commands that attack."""

from collections.abc import Mapping, Sequence
from importlib.util import find_spec
from typing import TYPE_CHECKING, Annotated

from typer import Option

from mc2f.common.errors import UserError
from mc2f.models.options import Device, Runtime
from mc2f.training.evaluation.suites import Protocol

if TYPE_CHECKING:
    from mc2f.training.attacks.catalogue import Attack

PANEL = "Attacking"
MASKED_LM = "distilbert/distilbert-base-uncased"
SENTENCE_ENCODER = "sentence-transformers/all-MiniLM-L6-v2"

LimitOption = Annotated[int, Option(min=1, help="Texts to attack, as a stratified sample.", rich_help_panel=PANEL)]
ProtocolOption = Annotated[Protocol, Option(help="Whether --max-changed applies.", rich_help_panel=PANEL)]
MaxChangedOption = Annotated[
    float, Option(min=0.001, max=1, help="Share of a text's words that may change.", rich_help_panel=PANEL)
]
BudgetOption = Annotated[int, Option(min=2, help="Queries for each text and attack.", rich_help_panel=PANEL)]
MaskedLmOption = Annotated[str, Option(help="Model that guesses words for BERT-Attack and BAE.", rich_help_panel=PANEL)]
SentenceEncoderOption = Annotated[str, Option(help="Model that judges similarity.", rich_help_panel=PANEL)]


def require_report_extra() -> None:
    if not all(map(find_spec, ("jinja2", "matplotlib", "umap"))):
        raise UserError("reports need more packages; install mc2f's `report` extra, as in pip install '.[cpu,report]'")


def open_attacks(
    table: Mapping[str, Sequence[str]] | None, masked_lm: str, sentence_encoder: str, device: Device, runtime: Runtime
) -> "dict[str, Attack]":
    from mc2f.models.runtimes import Backend, resolve_backend
    from mc2f.training.attacks.catalogue import catalogue
    from mc2f.training.attacks.constraints import MaskedWords, Similarity

    backend = Backend(device, runtime)
    return catalogue(
        table, MaskedWords(masked_lm, resolve_backend(backend).device), Similarity(sentence_encoder, backend)
    )
