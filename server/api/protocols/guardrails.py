"""The detectors API of TrustyAI and IBM's FMS, which NeMo Guardrails and LiteLLM call."""

from collections.abc import Mapping
from typing import Annotated, Any

from pydantic import BaseModel, Field

from mc2f.models.detection.rules import WATCHED_TERM
from mc2f.models.options import OnFlag
from mc2f.models.verdict import Action, Verdict
from mc2f.server.api.replies import Reply
from mc2f.server.api.requests import RequestBody
from mc2f.server.api.route import Route
from mc2f.server.api.service import Call
from mc2f.server.inference.served_model import ServedModel
from mc2f.server.refusals import Refusal


class DetectorParams(BaseModel):
    threshold: float | None = Field(None, ge=0, le=1)
    safe_labels: Annotated[list[str | int], Field(max_length=256)] = []


class ContentsRequest(RequestBody):
    contents: Annotated[list[str], Field(min_length=1)] = Field(
        description="give a list of one or more texts", examples=[["a truly d r e a d f u l film"]]
    )
    detector_params: DetectorParams | None = Field(
        None, description="give an object with a `threshold` from 0 to 1, a list of `safe_labels`, or neither"
    )

    @property
    def texts(self) -> list[str]:
        return self.contents

    @property
    def allows_item_errors(self) -> bool:
        return True

    def model_name(self, headers: Mapping[str, str], models: Mapping[str, ServedModel]) -> object:
        return self.model or headers.get("detector-id")


class ContentDetection(BaseModel):
    start: int
    end: int
    text: str
    detection: str
    detection_type: str = Field(description="A harmful label, or `hold` for a text that a person should look at.")
    score: float = Field(description="It is 1 for `hold`, and under `--expose label`.")


class DetectorErrorReply(BaseModel):
    code: int
    message: str


async def contents(call: Call[ContentsRequest]) -> Reply:
    """For each text, the harmful labels that it has, in the shape of the detectors API. A clean text has none."""
    call.require_harmful_label()
    defender, params = call.version.defender, call.body.detector_params or DetectorParams()
    if not call.gives_scores:
        params.threshold = None  # a caller who tried several would learn the score
    usual = max(defender.policy.thresholds.get(label, 0.5) for label in defender.harmful)
    if params.threshold is not None and params.threshold < usual:
        call.body.full_depth = True  # an early verdict only shows that a text is under the model's own thresholds
    judged = list(zip(call.texts, await call.answer(), strict=True))
    for text, outcome in judged:
        # A chat may hold a blank message. Invisible characters are no blank, since they can carry a prompt.
        if isinstance(outcome, Refusal) and text.strip():
            raise outcome
    return await call.reply(
        lambda: [_detections(call, params, text, each) if isinstance(each, Verdict) else [] for text, each in judged]
    )


def _detections(call: Call[Any], params: DetectorParams, text: str, verdict: Verdict) -> list[dict[str, Any]]:
    defender, safe = call.version.defender, params.safe_labels
    found = [
        (label, score if call.gives_scores else 1.0)
        for index, (label, score) in enumerate(zip(defender.labels, verdict.probs, strict=True))
        if label in defender.harmful and label not in safe and index not in safe
        if (label in verdict.labels if params.threshold is None else score >= params.threshold)
    ]
    if verdict.action is Action.HOLD or (not found and _held_unless_blocked(verdict, defender.policy.on_flag)):
        found.append((Action.HOLD, 1.0))
    return [
        {"start": 0, "end": len(text), "text": text, "detection": label, "detection_type": label, "score": score}
        for label, score in sorted(found, key=lambda pair: -pair[1])
    ]


def _held_unless_blocked(verdict: Verdict, on_flag: OnFlag) -> bool:
    """A label that the caller does not count must not cancel the hold that the text would have had without it."""
    reasons = verdict.detection.reasons if verdict.detection and on_flag is not OnFlag.OBSERVE else ()
    return bool(reasons) if on_flag is OnFlag.ABSTAIN else WATCHED_TERM in reasons


ROUTE = Route("/api/v1/text/contents", ContentsRequest, contents, list[list[ContentDetection]], DetectorErrorReply)
