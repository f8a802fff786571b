"""What the protocols' requests share, and their parsing."""

import json
from collections.abc import Mapping
from typing import Annotated, Any, Literal, TypeVar

from pydantic import BaseModel, ConfigDict, Field, SkipValidation, ValidationError

from mc2f.server.inference.served_model import ServedModel
from mc2f.server.refusals import Refusal

Body = TypeVar("Body", bound="RequestBody")

MOST_JSON_VALUES = 20_000  # and 8 more for each text that a request may hold
_LONGEST_NUMBER = 40
NO_LOGITS = "raw scores are not served, only probabilities; leave this field out"

Text = Annotated[str, Field(min_length=1)]
Id = Annotated[str, Field(max_length=256)] | int | None


class RequestBody(BaseModel):
    """Unknown fields are ignored, and a field's description is what a caller who gets it wrong is told."""

    model_config = ConfigDict(strict=True)

    model: SkipValidation[str | None] = Field(
        None, description="a name from /v1/models; the first by default, and ignored without a config file"
    )
    format: Literal["text", "html", "markdown"] | None = Field(
        None, description="give text, html or markdown, or leave it out for the model's own setting"
    )
    full_depth: bool = Field(False, description="give true to take every text through the whole encoder")

    @property
    def texts(self) -> list[str]:
        raise NotImplementedError

    @property
    def text_ids(self) -> list[str | int | None]:
        return [None] * len(self.texts)

    @property
    def text_authors(self) -> list[str | int | None]:
        return [None] * len(self.texts)

    @property
    def allows_item_errors(self) -> bool:
        return False

    @property
    def may_be_stored(self) -> bool:
        """If not, its texts reach neither the audit file, the verdict cache nor history."""
        return True

    def model_name(self, headers: Mapping[str, str], models: Mapping[str, ServedModel]) -> object:
        """Which of the `models` a request with this body and these `headers` asks for. None is the default one."""
        return self.model


class PipelineRequest(RequestBody):
    """What a moderation pipeline can ask for besides verdicts."""

    ids: Id | list[Id] = Field(
        None, description="give your own id for each text, a whole number or up to 256 characters, for the audit file"
    )
    authors: Id | list[Id] = Field(
        None,
        description="give your own id for the writer of each text, or one for all: a whole number or up to 256 "
        "characters; only texts with an author are remembered, to find probes and waves",
    )
    item_errors: bool = Field(False, description="give true to get an error in the place of each unreadable text")
    return_reading: bool = Field(False, description="give true to get each text as the classifier read it")

    @property
    def text_ids(self) -> list[str | int | None]:
        if self.ids is None:
            return super().text_ids
        return self.ids if isinstance(self.ids, list) else [self.ids]

    @property
    def text_authors(self) -> list[str | int | None]:
        return self.authors if isinstance(self.authors, list) else [self.authors] * len(self.texts)

    @property
    def allows_item_errors(self) -> bool:
        return self.item_errors


def parse(kind: type[Body], body: bytes, most_texts: int) -> Body:
    """The request of this `kind` in a `body`, with up to `most_texts`. Raises a `Refusal` if there is none."""
    content = _json_object(body, MOST_JSON_VALUES + 8 * most_texts)
    for name in ("input", "text", "inputs", "contents", "ids", "authors"):
        # Counted first: validation reports every wrong element of a list, at a cost.
        if isinstance(value := content.get(name), list):
            if len(value) > most_texts:
                raise Refusal(413, f"the request has {len(value)} texts, and the limit is {most_texts}; split it", name)
            if any(isinstance(each, dict) and each.get("type") == "image_url" for each in value):
                raise Refusal(422, "this server judges text and no images; send the text parts alone", name)
            content[name] = [each[:2] if isinstance(each, list) else each for each in value]
    try:
        request = kind.model_validate(content)
    except ValidationError as invalid:
        raise _refusal(kind, invalid) from None
    count = len(request.texts)
    for name, values in (("ids", request.text_ids), ("authors", request.text_authors)):
        if len(values) != count:
            raise Refusal(422, f"`{name}` needs one id for each of the {count} texts", name)
    return request


def _json_object(body: bytes, most_values: int) -> dict[str, Any]:
    try:
        text = body.decode(json.detect_encoding(body), "surrogatepass")
        if len(text) > most_values and _has_more_values(text, most_values):
            raise Refusal(413, f"the body is over the limit of {most_values} JSON values; send fewer texts at a time")
        content = _DECODER.decode(text)
    except (ValueError, RecursionError):
        cause = "not valid JSON in UTF-8" if body else "empty"
        raise Refusal(400, f"the body is {cause}; send a JSON object") from None
    if not isinstance(content, dict):
        raise Refusal(400, "the body must be a JSON object")
    return content


def _has_more_values(text: str, most: int) -> bool:
    """Count the commas and brackets outside strings. The parser holds Python's lock, so a thread would not help."""
    pieces = text.replace("\\\\", "").replace('\\"', "").split('"', 4 * most)
    return len(pieces) > 4 * most or sum(map("".join(pieces[::2]).count, ",[{")) > most


# Reading a whole number takes quadratic time in its digits.
_DECODER = json.JSONDecoder(parse_int=lambda digits: int(digits) if len(digits) <= _LONGEST_NUMBER else float(digits))


def _refusal(kind: type[RequestBody], invalid: ValidationError) -> Refusal:
    errors = invalid.errors(include_input=False)
    name = str(errors[0]["loc"][0])
    if any(error["type"] == "string_unicode" for error in errors):
        return Refusal(422, f"`{name}` holds a lone surrogate, which is not Unicode; send well-formed UTF-8", name)
    fault = "is missing" if errors[0]["type"] == "missing" else "is not valid"
    advice = {
        spelling: field.description for key, field in kind.model_fields.items() for spelling in (key, field.alias)
    }
    return Refusal(422, f"`{name}` {fault}: {advice[name if name != 'text' else 'input']}", name)
