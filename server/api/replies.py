"""The bodies of replies, as OpenAPI describes them. Routes build plain dictionaries, which is faster."""

from typing import Any, Literal

from fastapi.responses import JSONResponse
from pydantic import BaseModel, Field
from pydantic_core import to_json

from mc2f.models.verdict import Action, Detection, Enforced, Verdict

_REFUSALS = {
    400: "The body is not a JSON object.",
    401: "The API key is missing or wrong.",
    403: "Withheld by `--expose label`.",
    404: "There is no model of this name.",
    408: "The body did not arrive in time.",
    413: "Over a size limit; see /info.",
    415: "The body's Content-Encoding is not gzip.",
    422: "A field is missing or not valid.",
    429: "The queue is full; see the Retry-After header.",
    431: "The headers are too large.",
    500: "The model failed on a text.",
    503: "Not ready, or shutting down.",
    504: "Past the deadline.",
}
_ACTION = "Block for a harmful label; hold for a person to look; or allow. Null for a model with no harmful label."
_WOULD_BE = "With `--on-flag observe`: what enforcing would give."
_READING = "With `return_reading`: the text as the classifier read it, or null with the defence off."


class Reply(JSONResponse):
    """Pydantic writes JSON several times faster than the standard library, and takes dataclasses as they are."""

    def render(self, content: object) -> bytes:
        return to_json(content, inf_nan_mode="null")


def findings(verdict: Verdict, *, scores: bool) -> dict[str, Any]:
    """What every shape of reply says of a `verdict` besides its labels, with or without the `scores`."""
    detection, would_be = verdict.detection, verdict.would_be
    found = {
        "action": verdict.action,
        "abstained": verdict.abstained,
        "detection": detection if scores or not detection else {"flagged": detection.flagged},
    }
    if would_be:
        return found | {"would_be": would_be if scores else {"labels": would_be.labels, "action": would_be.action}}
    return found


class ErrorDetail(BaseModel):
    message: str
    type: str
    param: str | None
    code: int


class ErrorReply(BaseModel):
    error: ErrorDetail


class PredictErrorReply(BaseModel):
    error: str
    error_type: str


def refusals(*statuses: int, shape: type[BaseModel] = ErrorReply) -> dict[int | str, dict[str, Any]]:
    """The OpenAPI entries of these `statuses`, or of all that a route with a body can give, in an error's `shape`."""
    return {status: {"description": _REFUSALS[status], "model": shape} for status in statuses or _REFUSALS}


class Flag(BaseModel):
    flagged: bool


class EnforcedLabels(BaseModel):
    labels: list[str]
    action: Action | None


class LabelItem(BaseModel):
    """All that `--expose label` gives."""

    index: int
    label: str | None
    labels: list[str]
    abstained: bool
    detection: Flag | None
    action: Action | None = Field(description=_ACTION)
    would_be: EnforcedLabels | None = Field(None, description=_WOULD_BE)


class Item(BaseModel):
    index: int
    label: str | None = Field(description="The first of `labels`, or null if there is none.")
    labels: list[str] = Field(description="Those given, best first. A single-label head gives exactly one.")
    probs: list[float] = Field(description="In the order of `labels` in /info.")
    num_classes: int
    abstained: bool
    windows: int
    detection: Detection | None
    action: Action | None = Field(description=_ACTION)
    would_be: Enforced | None = Field(None, description=_WOULD_BE)
    view: str = Field(description="The version of the text that gave the scores, such as as_sent or as_read.")
    depth: int = Field(description="The encoder layers that the verdict took.")
    language: str | None = Field(description="The text's, where the reader can tell it.")
    reading: str | None = Field(None, description=_READING)


class ErrorItem(ErrorReply):
    """With `item_errors`: a text that could not be read."""

    index: int
    action: Literal["hold"] | None = Field(description="Null for a model with no harmful label.")


class Usage(BaseModel):
    prompt_tokens: int
    total_tokens: int
    completion_tokens: int


class ClassifyReply(BaseModel):
    id: str
    object: Literal["list"]
    created: int
    model: str
    data: list[Item | LabelItem | ErrorItem]
    usage: Usage | None = Field(None, description="Left out under `--expose label`.")


class Prediction(BaseModel):
    label: str
    score: float


class Moderation(BaseModel):
    flagged: bool = Field(description="`action` is not allow.")
    action: Action
    categories: dict[str, bool]
    category_scores: dict[str, float] = Field(description="Empty under `--expose label`.")
    category_applied_input_types: dict[str, list[Literal["text"]]]
    abstained: bool
    detection: Detection | Flag | None
    would_be: Enforced | EnforcedLabels | None = Field(None, description=_WOULD_BE)
    reading: str | None = Field(None, description=_READING)
    error: ErrorDetail | None = Field(None, description="With `item_errors`: why this text was not judged.")


class ModerationReply(BaseModel):
    id: str
    model: str
    results: list[Moderation]


class Model(BaseModel):
    id: str
    object: Literal["model"]
    created: int = Field(description="When this version was loaded.")
    owned_by: str
    fingerprint: str


class ModelList(BaseModel):
    object: Literal["list"]
    data: list[Model]
