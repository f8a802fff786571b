"""vLLM's classification API, with the defence's findings added."""

import time
from typing import Annotated, Any, Literal

from pydantic import AliasChoices, BaseModel, Field

from mc2f.models.verdict import Action, Detection, Enforced, Verdict
from mc2f.server.api.replies import READING, WOULD_BE, EnforcedLabels, ErrorReply, Flag, Reply, findings, new_id
from mc2f.server.api.requests import NO_LOGITS, PipelineRequest
from mc2f.server.api.route import Route
from mc2f.server.api.service import Call
from mc2f.server.refusals import Refusal

_ACTION = "Block for a harmful label; hold for a person to look; or allow. Null for a model with no harmful label."


class ClassifyRequest(PipelineRequest):
    input: str | Annotated[list[str | None], Field(min_length=1)] = Field(
        validation_alias=AliasChoices("input", "text"),
        description="give a text, or a list of one or more texts, none of them empty; token ids are not accepted",
        examples=["an unwatchable mess", ["a warm, funny film", "a truly d r e a d f u l film"]],
    )
    use_activation: Literal[True] | None = Field(None, description=NO_LOGITS)
    activation: Literal[True] | None = Field(None, description=NO_LOGITS)  # its name in older releases of vLLM

    @property
    def texts(self) -> list[str]:
        return [self.input] if isinstance(self.input, str) else [text or "" for text in self.input]


class LabelItem(BaseModel):
    """All that `--expose label` gives."""

    index: int
    label: str | None
    labels: list[str]
    abstained: bool
    detection: Flag | None
    action: Action | None = Field(description=_ACTION)
    would_be: EnforcedLabels | None = Field(None, description=WOULD_BE)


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
    would_be: Enforced | None = Field(None, description=WOULD_BE)
    view: str = Field(description="The version of the text that gave the scores, such as as_sent or as_read.")
    depth: int = Field(description="The encoder layers that the verdict took.")
    language: str | None = Field(description="The text's, where the reader can tell it.")
    reading: str | None = Field(None, description=READING)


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


async def classify(call: Call[ClassifyRequest]) -> Reply:
    """A label and the detector's findings for each text, in the shape of vLLM's classification reply."""
    outcomes = await call.answer()
    usage = {"prompt_tokens": call.tokens, "total_tokens": call.tokens, "completion_tokens": 0}
    return await call.reply(
        lambda: {
            "id": f"classify-{new_id()}",
            "object": "list",
            "created": int(time.time()),
            "model": call.version.id,
            "data": [item(call, each, index, reading=call.body.return_reading) for index, each in enumerate(outcomes)],
            # The count of tokens would show an attacker which disguises were seen through.
            **({"usage": usage} if call.gives_scores else {}),
        }
    )


def item(call: Call[Any], outcome: Verdict | Refusal, index: int = 0, *, reading: bool = False) -> dict[str, Any]:
    """The `outcome` of text number `index` of a `call`, as an item of `data`, with or without its `reading`."""
    if isinstance(outcome, Refusal):
        action = Action.HOLD if call.version.defender.harmful else None
        return {"index": index, "action": action, "error": outcome.detail()}
    if call.gives_scores:
        return outcome.as_item(index) | ({"reading": outcome.reading} if reading else {})
    return {"index": index, "label": outcome.label, "labels": outcome.labels, **findings(outcome, scores=False)}


ROUTE = Route("/classify", ClassifyRequest, classify, ClassifyReply)
