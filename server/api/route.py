"""A route that judges texts, and its entry in OpenAPI."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Any, Generic

from fastapi import APIRouter, FastAPI, Request, Response
from pydantic import BaseModel

from mc2f.server.api.replies import ErrorReply, refusals
from mc2f.server.api.requests import Body
from mc2f.server.api.service import Call, Service


@dataclass(frozen=True)
class Route(Generic[Body]):
    """A POST to `path` with a body of this `kind`, to which `answer` replies.

    OpenAPI shows the docstring of `answer`, and `reply` and `errors` as the shapes of what comes back.
    """

    path: str
    kind: type[Body]
    answer: Callable[[Call[Body]], Awaitable[Response]]
    reply: Any
    errors: type[BaseModel] = ErrorReply

    def add_to(self, app: FastAPI, described: APIRouter, service: Service) -> None:
        """Have an `app` pass this route's requests to a `service`, which reads each body within its limits.

        It is a plain route, which spares FastAPI's work on parameters. The router `described` has it for OpenAPI.
        """

        async def endpoint(request: Request) -> Response:
            async with service.accept(request, self.kind) as call:
                return await self.answer(call)

        app.add_route(self.path, endpoint, methods=["POST"], include_in_schema=False)
        # Without an example, /docs would fill in every optional field, and ask for a model called "string".
        fields = self.kind.model_fields.items()
        example = {field.alias or name: field.examples[0] for name, field in fields if field.examples}
        content = {"application/json": {"schema": inline_schema(self.kind), "example": example}}
        described.post(
            self.path,
            name=self.answer.__name__,
            description=self.answer.__doc__,
            response_model=self.reply,
            responses=refusals(shape=self.errors),
            openapi_extra={"requestBody": {"required": True, "content": content}},
        )(endpoint)


def inline_schema(kind: type[BaseModel]) -> dict[str, Any]:
    """The JSON schema of a `kind` of body, with its parts written out in place of references to them."""
    schema = kind.model_json_schema()
    parts = schema.pop("$defs", {})

    def inline(node: Any) -> Any:
        if not isinstance(node, dict):
            return list(map(inline, node)) if isinstance(node, list) else node
        part = parts[node["$ref"].rpartition("/")[2]] if "$ref" in node else {}
        return {key: inline(value) for key, value in (part | node).items() if key != "$ref"}

    return dict(inline(schema))
