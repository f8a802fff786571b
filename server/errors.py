"""Refusals and their replies. No message repeats anything that the caller sent."""

from fastapi.responses import JSONResponse

# By status: the error's type for vLLM's clients, and for those of text-embeddings-inference.
_TYPES = {
    401: ("AuthenticationError", "Validation"),
    403: ("PermissionDeniedError", "Validation"),
    404: ("NotFoundError", "Validation"),
    413: ("RequestTooLargeError", "Validation"),
    429: ("RateLimitError", "Overloaded"),
    500: ("InternalServerError", "Backend"),
    503: ("ServiceUnavailableError", "Unhealthy"),
    504: ("DeadlineExceededError", "Overloaded"),
}


class Refusal(Exception):
    def __init__(
        self, status: int, message: str, param: str | None = None, headers: dict[str, str] | None = None
    ) -> None:
        super().__init__(message)
        self.status, self.message, self.param, self.headers = status, message, param, headers

    def response(self, path: str) -> JSONResponse:
        kind, predict_kind = _TYPES.get(self.status, ("BadRequestError", "Validation"))
        if path == "/predict":
            return JSONResponse({"error": self.message, "error_type": predict_kind}, self.status, self.headers)
        error = {"message": self.message, "type": kind, "param": self.param, "code": self.status}
        return JSONResponse({"error": error}, self.status, self.headers)


def overloaded(seconds: int) -> Refusal:
    return Refusal(429, "the queue is full; send the request again later", headers={"Retry-After": str(seconds)})


def unavailable(why: str) -> Refusal:
    return Refusal(503, f"the server is {why}; try again or use another replica", headers={"Retry-After": "1"})
