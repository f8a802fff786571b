"""The requests and replies of Google's Perspective API, and which labels stand behind its attributes."""

import re
from collections.abc import Mapping
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, model_validator
from pydantic.alias_generators import to_camel

from mc2f.server.api.requests import RequestBody
from mc2f.server.inference.served_model import ServedModel, Version

# Perspective's names for the labels of toxic-bert and of Detoxify's other models.
_RENAMED = {
    "TOXIC": "TOXICITY",
    "SEVERE_TOXIC": "SEVERE_TOXICITY",
    "OBSCENE": "PROFANITY",
    "IDENTITY_HATE": "IDENTITY_ATTACK",
    "SEXUAL_EXPLICIT": "SEXUALLY_EXPLICIT",
}
_MOST_ENTRIES = 256


def attributes_of(version: Version) -> dict[str, list[str]]:
    """The attributes that a model's `version` judges, each with its labels: its categories, written in capitals."""
    own = {re.sub(r"\W+", "_", name).upper(): labels for name, labels in version.categories.items()}
    return {_RENAMED[name]: labels for name, labels in own.items() if name in _RENAMED} | own


def _few(entries: object) -> object:
    """Pydantic would validate all the `entries` of a mapping before it counted them."""
    if isinstance(entries, dict) and len(entries) > _MOST_ENTRIES:
        raise ValueError("too many entries")
    return entries


Token = Annotated[str, Field(max_length=1024)]
Language = Annotated[str, Field(pattern=r"^[A-Za-z]{2,3}([-_][A-Za-z0-9]{1,8}){0,4}$")]
ScoreType = Literal["PROBABILITY", "SCORE_TYPE_UNSPECIFIED"]


class Message(BaseModel):
    """JSON as Google reads it: names in camelCase or snake_case, null for a default, and "true" for true."""

    model_config = ConfigDict(strict=False, alias_generator=to_camel, populate_by_name=True, coerce_numbers_to_str=True)

    @model_validator(mode="before")
    @classmethod
    def _without_nulls(cls, fields: object) -> object:
        if isinstance(fields, dict):
            return {name: value for name, value in fields.items() if value is not None}
        return fields or {}


class TextEntry(Message):
    text: str = Field("", min_length=0)  # with a limit, pydantic also refuses a lone surrogate
    type: Literal["PLAIN_TEXT", "HTML", "TEXT_TYPE_UNSPECIFIED"] = "TEXT_TYPE_UNSPECIFIED"


class AttributeParameters(Message):
    score_type: ScoreType = "PROBABILITY"
    score_threshold: float = Field(0, allow_inf_nan=False)


class Score(Message):
    value: float = Field(0, ge=0, le=1)
    type: ScoreType = "PROBABILITY"


class SpanScore(Message):
    begin: int = Field(0, description="Counted in UTF-16 code units, as `end` is.")
    end: int = 0
    score: Score


class AttributeScores(Message):
    summary_score: Score | None = None
    span_scores: list[SpanScore] = Field([], max_length=_MOST_ENTRIES)


def _with_scores(attribute: AttributeScores) -> AttributeScores:
    if not (attribute.summary_score or attribute.span_scores):
        raise ValueError("no score")
    return attribute


class CommentRequest(RequestBody, Message):
    comment: TextEntry = Field(
        TextEntry(),
        description='give {"text": "..."}, with the `type` PLAIN_TEXT or HTML if any',
        examples=[{"text": "What a stupid idea."}],
    )
    languages: Annotated[list[Language], BeforeValidator(lambda it: [it] if isinstance(it, str) else it)] = Field(
        [], max_length=_MOST_ENTRIES, description='give a list of codes such as "en", or leave it out'
    )
    client_token: Token = Field("", description="give up to 1,024 characters; it is echoed, and is the text's id")
    session_id: Token = Field("", description="give up to 1,024 characters; it stands for the text's author")

    def model_post_init(self, context: Any) -> None:
        if self.comment.type != "TEXT_TYPE_UNSPECIFIED":
            self.format = "html" if self.comment.type == "HTML" else "text"

    @property
    def attributes(self) -> dict[str, str]:
        """The attributes that the request names, each with its name in `attributes_of`."""
        return {name: name.removesuffix("_EXPERIMENTAL") for name in self._named()}

    def _named(self) -> Mapping[str, object]:
        raise NotImplementedError

    @property
    def texts(self) -> list[str]:
        return [self.comment.text]

    @property
    def text_ids(self) -> list[str | int | None]:
        return [self.client_token or None]

    @property
    def text_authors(self) -> list[str | int | None]:
        return [self.session_id or None]

    def model_name(self, headers: Mapping[str, str], models: Mapping[str, ServedModel]) -> object:
        """Perspective's clients name no model, so the first of those that judge most of the attributes answers."""
        wanted = set(self.attributes.values())
        return self.model or max(models, key=lambda name: len(wanted & attributes_of(models[name].version).keys()))


class AnalyzeCommentRequest(CommentRequest):
    requested_attributes: Annotated[dict[str, AttributeParameters], BeforeValidator(_few)] = Field(
        {},
        description='give attributes as in {"TOXICITY": {}}, with a number as `scoreThreshold` if any; '
        "the only `scoreType` is PROBABILITY",
        examples=[{"TOXICITY": {}}],
    )
    span_annotations: bool = Field(False, description="give true to get a score for each sentence")
    do_not_store: bool = Field(False, description="give true to keep the text out of audit file, cache and history")
    drop_unsupported_attributes: bool = Field(False, description="give true to leave out what cannot be judged")

    def _named(self) -> Mapping[str, object]:
        return self.requested_attributes

    @property
    def may_be_stored(self) -> bool:
        return not self.do_not_store


class SuggestCommentScoreRequest(CommentRequest):
    attribute_scores: Annotated[
        dict[str, Annotated[AttributeScores, AfterValidator(_with_scores)]], BeforeValidator(_few)
    ] = Field(
        description='give scores from 0 to 1, as in {"TOXICITY": {"summaryScore": {"value": 1}}}',
        examples=[{"TOXICITY": {"summaryScore": {"value": 1}}}],
    )

    def _named(self) -> Mapping[str, object]:
        return self.attribute_scores


class AnalyzeCommentResponse(Message):
    attribute_scores: dict[str, AttributeScores] = Field({}, description="Left out if there is none.")
    languages: list[str]
    detected_languages: list[str]
    client_token: str = ""


class SuggestCommentScoreResponse(Message):
    requested_languages: list[str] = []
    client_token: str = ""


class GoogleError(BaseModel):
    code: int
    message: str
    status: str
    details: list[dict[str, Any]]


class GoogleErrorReply(BaseModel):
    error: GoogleError
