"""The bodies of requests and replies."""

import json
from typing import Annotated, Any, Literal, TypeVar

from pydantic import AliasChoices, BaseModel, ConfigDict, Field, ValidationError

from mc2f.models.verdict import Detection
from mc2f.server.errors import Refusal

Text = Annotated[str, Field(min_length=1)]
Body = TypeVar("Body", bound="Asking")

_NO_LOGITS = "raw scores are not served, only probabilities; leave this field out"


class Asking(BaseModel):
    """A request. Unknown fields are ignored, and a field's description is what a caller who gets it wrong is told."""

    model_config = ConfigDict(strict=True)

    @property
    def texts(self) -> list[str]:
        raise NotImplementedError


class ClassifyRequest(Asking):
    input: Text | Annotated[list[Text], Field(min_length=1)] = Field(
        validation_alias=AliasChoices("input", "text"),
        description="give a text, or a list of one or more texts, none of them empty; token ids are not accepted",
        examples=["an unwatchable mess", ["a warm, funny film", "a truly d r e a d f u l film"]],
    )
    use_activation: Literal[True] | None = Field(None, description=_NO_LOGITS)

    @property
    def texts(self) -> list[str]:
        return [self.input] if isinstance(self.input, str) else self.input


Single = Annotated[list[Text], Field(min_length=1, max_length=1)]


class PredictRequest(Asking):
    inputs: Text | Single | Annotated[list[Single], Field(min_length=1)] = Field(
        description='give a text, or a batch such as [["a"], ["b"]], with no empty text; '
        '["a", "b"] would be a sentence pair, which this classifier does not take',
        examples=["an unwatchable mess", [["a warm, funny film"], ["dull"]]],
    )
    raw_scores: Literal[False] | None = Field(None, description=_NO_LOGITS)

    @property
    def is_batch(self) -> bool:
        return isinstance(self.inputs[0], list)

    @property
    def texts(self) -> list[str]:
        return (
            [self.inputs] if isinstance(self.inputs, str) else [t if isinstance(t, str) else t[0] for t in self.inputs]
        )


class ExplainRequest(Asking):
    input: Text = Field(description="give one text that is not empty", examples=["a t3rr1ble w4ste of time"])

    @property
    def texts(self) -> list[str]:
        return [self.input]


def parse(kind: type[Body], body: bytes, most_texts: int) -> Body:
    try:
        content = json.loads(body)
    except (ValueError, RecursionError):
        cause = "not valid JSON in UTF-8" if body else "empty"
        raise Refusal(400, f"the body is {cause}; send a JSON object") from None
    if not isinstance(content, dict):
        raise Refusal(400, "the body must be a JSON object")
    for name in ("input", "text", "inputs"):
        # Counted first: validation reports every wrong element of a list, at a cost.
        if isinstance(value := content.get(name), list):
            if len(value) > most_texts:
                raise Refusal(413, f"the request has {len(value)} texts, and the limit is {most_texts}; split it", name)
            content[name] = [each[:2] if isinstance(each, list) else each for each in value]
    try:
        return kind.model_validate(content)
    except ValidationError as invalid:
        errors = invalid.errors(include_input=False)
    name = str(errors[0]["loc"][0])
    if any(error["type"] == "string_unicode" for error in errors):
        raise Refusal(422, f"`{name}` holds a lone surrogate, which is not Unicode; send well-formed UTF-8", name)
    fault = "is missing" if errors[0]["type"] == "missing" else "is not valid"
    raise Refusal(422, f"`{name}` {fault}: {kind.model_fields[name if name != 'text' else 'input'].description}", name)


def documented(kind: type[Asking]) -> dict[str, Any]:
    """The OpenAPI entry of a body that a route reads for itself, so as to limit it while it arrives."""
    return {"requestBody": {"required": True, "content": {"application/json": {"schema": kind.model_json_schema()}}}}


class Flag(BaseModel):
    flagged: bool


class LabelItem(BaseModel):
    """All that `--expose label` gives."""

    index: int
    label: str | None
    labels: list[str]
    abstained: bool
    detection: Flag | None


class Item(BaseModel):
    index: int
    label: str | None = Field(description="The first of `labels`, or null if there is none.")
    labels: list[str] = Field(description="Those given, best first. A single-label head gives exactly one.")
    probs: list[float] = Field(description="In the order of `labels` in /info.")
    num_classes: int
    abstained: bool
    windows: int
    detection: Detection | None


class Usage(BaseModel):
    prompt_tokens: int
    total_tokens: int
    completion_tokens: int


class ClassifyReply(BaseModel):
    id: str
    object: Literal["list"]
    created: int
    model: str
    data: list[Item] | list[LabelItem]
    usage: Usage | None = Field(None, description="Left out under `--expose label`.")


class Prediction(BaseModel):
    label: str
    score: float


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
