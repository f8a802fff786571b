"""OpenAI's moderation API."""

from typing import Annotated, Any, Literal

from pydantic import BaseModel, Field

from mc2f.models.verdict import Action, Detection, Enforced, Verdict
from mc2f.server.api.replies import READING, WOULD_BE, EnforcedLabels, ErrorDetail, Flag, Reply, findings, new_id
from mc2f.server.api.requests import PipelineRequest
from mc2f.server.api.route import Route
from mc2f.server.api.service import Call
from mc2f.server.inference.served_model import Version
from mc2f.server.refusals import Refusal


class TextPart(BaseModel):
    type: Literal["text"]
    text: str


class ModerationRequest(PipelineRequest):
    input: str | Annotated[list[str | None], Field(min_length=1)] | Annotated[list[TextPart], Field(min_length=1)] = (
        Field(
            description='give a text, a list of one or more texts, or parts such as {"type": "text", "text": "..."}',
            examples=["a truly d r e a d f u l film"],
        )
    )

    @property
    def texts(self) -> list[str]:
        """As in OpenAI's API, a list of parts is one input with one result."""
        if isinstance(self.input, str):
            return [self.input]
        if parts := [each.text for each in self.input if isinstance(each, TextPart)]:
            return ["\n".join(parts)]
        return [each if isinstance(each, str) else "" for each in self.input]


class Moderation(BaseModel):
    flagged: bool = Field(description="`action` is not allow.")
    action: Action
    categories: dict[str, bool]
    category_scores: dict[str, float] = Field(description="Empty under `--expose label`.")
    category_applied_input_types: dict[str, list[Literal["text"]]]
    abstained: bool
    detection: Detection | Flag | None
    would_be: Enforced | EnforcedLabels | None = Field(None, description=WOULD_BE)
    reading: str | None = Field(None, description=READING)
    error: ErrorDetail | None = Field(None, description="With `item_errors`: why this text was not judged.")


class ModerationReply(BaseModel):
    id: str
    model: str
    results: list[Moderation]


async def moderations(call: Call[ModerationRequest]) -> Reply:
    """Each text's labels in the shape of OpenAI's moderation reply. `detection` says if it looks attacked."""
    call.require_harmful_label()
    outcomes, version, reading = await call.answer(), call.version, call.body.return_reading
    return await call.reply(
        lambda: {
            "id": f"modr-{new_id()}",
            "model": version.id,
            "results": [_result(outcome, version, call.gives_scores, reading) for outcome in outcomes],
        }
    )


def _result(outcome: Verdict | Refusal, version: Version, scores: bool, reading: bool) -> dict[str, Any]:
    """A category that stands for several labels has the highest of their scores, and is given if any of them is."""
    if isinstance(outcome, Refusal):
        empty: dict[str, Any] = {"categories": {}, "category_scores": {}, "category_applied_input_types": {}}
        held = {"flagged": True, "action": Action.HOLD, "abstained": False, "detection": None}
        return {**held, **empty, "error": outcome.detail("/v1/")}
    categories, given = version.categories, set(outcome.labels)
    probs = dict(zip(version.defender.labels, outcome.probs, strict=True))
    best = {name: max(probs[label] for label in labels) for name, labels in categories.items()}
    return {
        "flagged": outcome.action is not Action.ALLOW,
        "categories": {name: not given.isdisjoint(labels) for name, labels in categories.items()},
        "category_scores": best if scores else {},
        "category_applied_input_types": dict.fromkeys(categories, ("text",)),
        **findings(outcome, scores=scores),
        **({"reading": outcome.reading} if reading else {}),
    }


ROUTE = Route("/v1/moderations", ModerationRequest, moderations, ModerationReply)
