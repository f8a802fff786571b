"""Refusals and their replies. No message repeats anything that the caller sent."""

from dataclasses import dataclass, field
from typing import Any

from fastapi.responses import JSONResponse

PERSPECTIVE = ("/v1alpha1/", "/$discovery/")  # how the paths of its routes begin

# By status: the error's type for vLLM's clients, for those of text-embeddings-inference, and for Google's.
_TYPES = {
    401: ("AuthenticationError", "Validation", "UNAUTHENTICATED"),
    403: ("PermissionDeniedError", "Validation", "PERMISSION_DENIED"),
    404: ("NotFoundError", "Validation", "NOT_FOUND"),
    408: ("BadRequestError", "Validation", "DEADLINE_EXCEEDED"),
    413: ("RequestTooLargeError", "Validation", "INVALID_ARGUMENT"),
    429: ("RateLimitError", "Overloaded", "RESOURCE_EXHAUSTED"),
    431: ("RequestTooLargeError", "Validation", "INVALID_ARGUMENT"),
    500: ("InternalServerError", "Backend", "INTERNAL"),
    503: ("ServiceUnavailableError", "Unhealthy", "UNAVAILABLE"),
    504: ("DeadlineExceededError", "Overloaded", "DEADLINE_EXCEEDED"),
}
_BAD = ("BadRequestError", "Validation", "INVALID_ARGUMENT")
_PERSPECTIVE_ERROR = "type.googleapis.com/google.commentanalyzer.v1alpha1.Error"


@dataclass(eq=False)
class Refusal(Exception):
    """`param` names the field that is at fault. `details` are for Perspective's clients, which branch on them."""

    status: int
    message: str
    param: str | None = None
    headers: dict[str, str] | None = None
    details: dict[str, Any] = field(default_factory=dict)

    def __str__(self) -> str:
        return self.message

    def detail(self, path: str = "") -> dict[str, Any]:
        """The `error` of a reply on the route `path`. OpenAI and Google say 400 where the others say 422."""
        status = 400 if self.status == 422 and path.startswith(("/v1/", *PERSPECTIVE)) else self.status
        kind, _, googles = _TYPES.get(status, _BAD)
        if not path.startswith(PERSPECTIVE):
            return {"message": self.message, "type": kind, "param": self.param, "code": status}
        is_empty = (self.status, self.param) == (422, "input")  # the reader found nothing to read
        cause = "COMMENT_EMPTY" if is_empty else "COMMENT_TOO_LONG" if status == 413 else "INVALID_REQUEST"
        details = [{"@type": _PERSPECTIVE_ERROR, "errorType": cause, **self.details}] if googles == _BAD[2] else []
        return {"code": status, "message": self.message, "status": googles, "details": details}

    def response(self, path: str) -> JSONResponse:
        """The reply in the shape that clients of the route `path` expect."""
        error = self.detail(path)
        content: dict[str, Any] = {"error": error}
        if path == "/predict":
            content = {"error": self.message, "error_type": _TYPES.get(self.status, _BAD)[1]}
        elif path.startswith("/api/v1/"):
            content = {"code": self.status, "message": self.message}
        return JSONResponse(content, error["code"], self.headers)


def caller_left() -> Refusal:
    return Refusal(499, "the caller left")


def overloaded(seconds: int) -> Refusal:
    return Refusal(429, "the queue is full; send the request again later", headers={"Retry-After": str(seconds)})


def unavailable(why: str) -> Refusal:
    return Refusal(503, f"the server is {why}; try again or use another replica", headers={"Retry-After": "1"})


def too_large(limit: int, unit: str) -> Refusal:
    return Refusal(413, f"the request is over the limit of {limit} {unit}; split it", "input")
