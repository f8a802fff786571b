"""Google's Perspective API: scores for a comment, and a moderator's suggestion of better ones."""

import math
import re
from typing import Any, NamedTuple

from mc2f.models.verdict import Verdict
from mc2f.server.api.protocols.perspective_messages import (
    AnalyzeCommentRequest,
    AnalyzeCommentResponse,
    CommentRequest,
    GoogleErrorReply,
    SuggestCommentScoreRequest,
    SuggestCommentScoreResponse,
    attributes_of,
)
from mc2f.server.api.replies import Reply, actions_header
from mc2f.server.api.route import Route
from mc2f.server.api.service import Call
from mc2f.server.inference.served_model import Version
from mc2f.server.refusals import Refusal
from mc2f.server.sentences import sentences

_MOST_SPANS = 256  # past this, neighbouring sentences share a span


class _Span(NamedTuple):
    """Perspective counts `begin` and `end` in UTF-16 code units, as JavaScript and Java do."""

    begin: int
    end: int
    verdict: Verdict


async def analyze(call: Call[AnalyzeCommentRequest]) -> Reply:
    """A comment's scores in the shape of Perspective's reply. Under `--expose label`, each is 1 or 0."""
    body, defender = call.body, call.version.defender
    attributes = _judged(body, call.version, drop=body.drop_unsupported_attributes)
    known = defender.manifest.languages if defender.manifest else ()
    foreign = [code for code in body.languages if known and re.split("[-_]", code.lower())[0] not in known]
    if foreign and not body.drop_unsupported_attributes:
        raise _unsupported(next(iter(attributes)), "requestedLanguages", foreign, known)
    (verdict,) = await call.verdicts()
    # In another language a low score is no judgement. A label stands, or foreign padding would hide any insult.
    is_unknown = known and not body.languages and verdict.language and verdict.language not in known
    if is_unknown and not any(label in verdict.labels for labels in attributes.values() for label in labels):
        foreign = [str(verdict.language)]
        if not body.drop_unsupported_attributes:
            raise _unsupported(next(iter(attributes)), "detectedLanguages", foreign, known)
    scores = {} if foreign else await _attribute_scores(call, attributes, verdict)
    reader = defender.row_maker.reader
    detected = [(verdict.language if call.gives_scores else None) or (reader.language if reader else "und")]
    reply = {"attributeScores": scores, "languages": body.languages or detected, "detectedLanguages": detected}
    return Reply(_filled(reply | {"clientToken": body.client_token}), headers=actions_header([verdict]))


async def suggestscore(call: Call[SuggestCommentScoreRequest]) -> Reply:
    """Keep a comment with its right scores in the audit file, for `mc2f review`. The model stays as it is."""
    body, classes = call.body, call.version.defender.labels
    attributes = _judged(body, call.version, drop=False)

    def by_label(verdict: Verdict) -> dict[str, float]:
        scores: dict[str, float] = {}
        for name, labels in attributes.items():
            given = body.attribute_scores[name]
            value = (
                given.summary_score or max((each.score for each in given.span_scores), key=lambda s: s.value)
            ).value
            # To have an attribute, a text needs only one of its labels.
            likeliest = max(labels, key=lambda label: verdict.probs[classes.index(label)])
            scores |= dict.fromkeys([likeliest] if value >= 0.5 else labels, value)
        return scores

    await call.suggest(by_label)
    return Reply(_filled({"requestedLanguages": body.languages, "clientToken": body.client_token}))


def _judged(body: CommentRequest, version: Version, *, drop: bool) -> dict[str, list[str]]:
    """The labels behind each attribute of a `body`. An unknown one is refused, unless the caller asks to `drop` it."""
    known, asked = attributes_of(version), body.attributes
    found = {name: known[plain] for name, plain in asked.items() if plain in known}
    if found and (drop or len(found) == len(asked)):
        return found
    fault = "Unknown requested attribute" if asked else "Missing requested attributes"
    cure = f"the model {version.name} judges {', '.join(known)}, and no other"
    raise Refusal(422, f"{fault}: {cure}", details={} if asked else {"errorType": "NO_REQUESTED_ATTRIBUTES"})


def _unsupported(attribute: str, source: str, languages: list[str], known: tuple[str, ...]) -> Refusal:
    """Clients search for these words in the message, and read the details."""
    message = f"Attribute {attribute} does not support request languages: {', '.join(languages)}"
    details = {
        "errorType": "LANGUAGE_NOT_SUPPORTED_BY_ATTRIBUTE",
        "languageNotSupportedByAttributeError": {source: languages, "attribute": attribute},
    }
    return Refusal(422, f"{message}; the model knows {', '.join(known)}", details=details)


async def _attribute_scores(
    call: Call[AnalyzeCommentRequest], attributes: dict[str, list[str]], whole: Verdict
) -> dict[str, Any]:
    classes, spans = call.version.defender.labels, await _spans(call, whole)

    def score(name: str, verdict: Verdict) -> dict[str, Any] | None:
        probs = verdict.probs if call.gives_scores else [float(label in verdict.labels) for label in classes]
        value = max(probs[classes.index(label)] for label in attributes[name])
        is_wanted = value >= call.body.requested_attributes[name].score_threshold
        return {"value": value, "type": "PROBABILITY"} if is_wanted else None

    def scores(name: str) -> dict[str, Any]:
        parts = [{"begin": begin, "end": end, "score": s} for begin, end, part in spans if (s := score(name, part))]
        return _filled({"spanScores": parts, "summaryScore": score(name, whole)})

    return _filled({name: scores(name) for name in attributes})


async def _spans(call: Call[AnalyzeCommentRequest], whole: Verdict) -> list[_Span]:
    """Unless sentences are asked for, the `whole` text is one span: many clients read their score from the first."""
    (text,), places = call.texts, []
    if call.body.span_annotations and call.gives_scores:
        places = await call.model.beside_loop(lambda: sentences(text, call.manner.text_format), len(text))
    if len(places) < 2:
        return [_Span(0, _units(text), whole)]
    step = math.ceil(len(places) / _MOST_SPANS)
    places = [(places[at][0], places[at : at + step][-1][1]) for at in range(0, len(places), step)]
    verdicts = await call.classify_parts([text[start:end] for start, end in places])
    spans, passed, units = [], 0, 0
    for index, verdict in verdicts.items():
        start, end = places[index]
        begin = units + _units(text[passed:start])
        passed, units = end, begin + _units(text[start:end])
        spans.append(_Span(begin, units, verdict))
    return spans


def _units(text: str) -> int:
    return len(text.encode("utf-16-le")) // 2


def _filled(fields: dict[str, Any]) -> dict[str, Any]:
    """Google leaves empty `fields` out, and clients test whether one is there."""
    return {name: value for name, value in fields.items() if value}


ANALYZE = Route("/v1alpha1/comments:analyze", AnalyzeCommentRequest, analyze, AnalyzeCommentResponse, GoogleErrorReply)
SUGGEST = Route(
    "/v1alpha1/comments:suggestscore",
    SuggestCommentScoreRequest,
    suggestscore,
    SuggestCommentScoreResponse,
    GoogleErrorReply,
)
