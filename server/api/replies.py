"""What the protocols' replies share. Classes describe them for OpenAPI; routes build dictionaries, which is faster."""

from collections.abc import Sequence
from random import Random
from typing import Any

from fastapi.responses import JSONResponse
from pydantic import BaseModel
from pydantic_core import to_json

from mc2f.models.verdict import Action, Verdict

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
_ids = Random()
WOULD_BE = "With `--on-flag observe`: what enforcing would give."
READING = "With `return_reading`: the text as the classifier read it, or null with the defence off."


class Reply(JSONResponse):
    """Pydantic writes JSON several times faster than the standard library, and takes dataclasses as they are."""

    def render(self, content: object) -> bytes:
        return to_json(content, inf_nan_mode="null")


def new_id() -> str:
    """An id for a request or a reply. It is no secret, so it need not cost a system call."""
    return _ids.randbytes(16).hex()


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


def actions_header(verdicts: Sequence[Verdict]) -> dict[str, str]:
    """The actions of some `verdicts`, for a reply whose body has no room for them."""
    return {"X-Actions": ",".join(actions)} if (actions := [each.action for each in verdicts if each.action]) else {}


class ErrorDetail(BaseModel):
    message: str
    type: str
    param: str | None
    code: int


class ErrorReply(BaseModel):
    error: ErrorDetail


def refusals(*statuses: int, shape: type[BaseModel] = ErrorReply) -> dict[int | str, dict[str, Any]]:
    """The OpenAPI entries of these `statuses`, or of all that a route with a body can give, in an error's `shape`."""
    return {status: {"description": _REFUSALS[status], "model": shape} for status in statuses or _REFUSALS}


class Flag(BaseModel):
    flagged: bool


class EnforcedLabels(BaseModel):
    labels: list[str]
    action: Action | None
