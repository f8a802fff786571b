"""Refusals and their replies. No message repeats anything that the caller sent."""

from typing import Any

from fastapi.responses import JSONResponse

# By status: the error's type for vLLM's clients, and for those of text-embeddings-inference.
_TYPES = {
    401: ("AuthenticationError", "Validation"),
    403: ("PermissionDeniedError", "Validation"),
    404: ("NotFoundError", "Validation"),
    413: ("RequestTooLargeError", "Validation"),
    429: ("RateLimitError", "Overloaded"),
    431: ("RequestTooLargeError", "Validation"),
    500: ("InternalServerError", "Backend"),
    503: ("ServiceUnavailableError", "Unhealthy"),
    504: ("DeadlineExceededError", "Overloaded"),
}
_BAD = ("BadRequestError", "Validation")


class Refusal(Exception):
    def __init__(
        self, status: int, message: str, param: str | None = None, headers: dict[str, str] | None = None
    ) -> None:
        super().__init__(message)
        self.status, self.message, self.param, self.headers = status, message, param, headers

    def detail(self, path: str = "") -> dict[str, Any]:
        """The `error` of a reply on the route `path`. OpenAI's API says 400 where the others say 422."""
        status = 400 if self.status == 422 and path.startswith("/v1/") else self.status
        return {"message": self.message, "type": _TYPES.get(status, _BAD)[0], "param": self.param, "code": status}

    def response(self, path: str) -> JSONResponse:
        """The reply in the shape that clients of the route `path` expect."""
        if path == "/predict":
            kind = _TYPES.get(self.status, _BAD)[1]
            return JSONResponse({"error": self.message, "error_type": kind}, self.status, self.headers)
        error = self.detail(path)
        return JSONResponse({"error": error}, error["code"], self.headers)


def caller_left() -> Refusal:
    return Refusal(499, "the caller left")


def overloaded(seconds: int) -> Refusal:
    return Refusal(429, "the queue is full; send the request again later", headers={"Retry-After": str(seconds)})


def unavailable(why: str) -> Refusal:
    return Refusal(503, f"the server is {why}; try again or use another replica", headers={"Retry-After": "1"})


def too_large(limit: int, unit: str) -> Refusal:
    return Refusal(413, f"the request is over the limit of {limit} {unit}; split it", "input")
