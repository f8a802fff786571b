"""The classification API of Hugging Face's text-embeddings-inference."""

from typing import Annotated, Any, Literal

from pydantic import BaseModel, Field

from mc2f.models.verdict import Verdict
from mc2f.server.api.replies import Reply, actions_header
from mc2f.server.api.requests import NO_LOGITS, RequestBody, Text
from mc2f.server.api.route import Route
from mc2f.server.api.service import Call
from mc2f.server.refusals import Refusal

Single = Annotated[list[Text], Field(min_length=1, max_length=1)]


class PredictRequest(RequestBody):
    inputs: Text | Single | Annotated[list[Single], Field(min_length=1)] = Field(
        description='give a text, or a batch such as [["a"], ["b"]], with no empty text; '
        '["a", "b"] would be a sentence pair, which this classifier does not take',
        examples=["an unwatchable mess", [["a warm, funny film"], ["dull"]]],
    )
    raw_scores: Literal[False] | None = Field(None, description=NO_LOGITS)

    @property
    def is_batch(self) -> bool:
        return isinstance(self.inputs[0], list)

    @property
    def texts(self) -> list[str]:
        return (
            [self.inputs] if isinstance(self.inputs, str) else [t if isinstance(t, str) else t[0] for t in self.inputs]
        )


class Prediction(BaseModel):
    label: str
    score: float


class PredictErrorReply(BaseModel):
    error: str
    error_type: str


async def predict(call: Call[PredictRequest]) -> Reply:
    """Labels with their scores, best first, in the shape of text-embeddings-inference's reply."""
    if not call.gives_scores:
        raise Refusal(403, "this server gives no scores; use /classify")
    verdicts = await call.verdicts()
    ranked = [_ranked(call.version.defender.labels, verdict) for verdict in verdicts]
    return Reply(ranked if call.body.is_batch else ranked[0], headers=actions_header(verdicts))


def _ranked(labels: tuple[str, ...], verdict: Verdict) -> list[dict[str, Any]]:
    scored = sorted(zip(labels, verdict.probs, strict=True), key=lambda pair: -pair[1])
    return [{"label": label, "score": score} for label, score in scored]


ROUTE = Route("/predict", PredictRequest, predict, list[Prediction] | list[list[Prediction]], PredictErrorReply)
