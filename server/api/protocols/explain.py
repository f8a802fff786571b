"""The route behind the playground, which says why a text got its verdict."""

from typing import Any

from pydantic import Field

from mc2f.server.api.protocols.vllm import item
from mc2f.server.api.replies import Reply
from mc2f.server.api.requests import RequestBody, Text
from mc2f.server.api.route import Route
from mc2f.server.api.service import Call
from mc2f.server.explanation import explain as deciding_words


class ExplainRequest(RequestBody):
    input: Text = Field(description="give one text that is not empty", examples=["a t3rr1ble w4ste of time"])
    why: bool = Field(True, description="give false to leave out `why`, which takes most of the work")
    record: bool = Field(
        True, description="give false for a trial, which stays out of the verdict metrics and the audit file's sample"
    )

    @property
    def texts(self) -> list[str]:
        return [self.input]


async def explain(call: Call[ExplainRequest]) -> Reply:
    """One text's verdict, what decided it, and the classifier's own. `--expose label` withholds the last two."""
    body, defender, scores = call.body, call.version.defender, call.gives_scores
    # A server that hides its scores distrusts its callers, so it takes none of their texts for a trial.
    (verdict,) = await call.verdicts(trial=scores and not body.record)
    undefended = why = None
    if scores:
        undefended = item(call, (await call.classify(defender.undefended()))[0])
        if body.why:
            why = await deciding_words(body.input, verdict, defender, call.classify_variants, call.manner.text_format)
    found = {"defended": item(call, verdict, reading=True), "undefended": undefended, "why": why}
    return Reply({"model": call.version.id, **found, "fpr": defender.fpr if scores else None})


ROUTE = Route("/explain", ExplainRequest, explain, dict[str, Any])
