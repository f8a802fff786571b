"""The discovery document, from which Google's clients build their methods for Perspective."""

from functools import cache
from typing import Any

from fastapi import Request

from mc2f.server.api.protocols.perspective import ANALYZE, SUGGEST
from mc2f.server.api.replies import Reply
from mc2f.server.api.route import Route, inline_schema

_ROUTES: tuple[Route[Any], ...] = (ANALYZE, SUGGEST)


async def discovery_document(request: Request) -> Reply:
    """Its root is the address at which the `request` was sent, as far as a proxy's headers tell."""

    def forwarded(name: str) -> str:
        return request.headers.get(f"x-forwarded-{name}", "").partition(",")[0].strip()  # the outermost proxy's

    host = forwarded("host") or request.headers.get("host", "")
    root = f"{forwarded('proto') or 'http'}://{host}/{forwarded('prefix').strip('/')}".rstrip("/") + "/"
    # Clients send their keys to that root, so no cache may give one caller's to another.
    return Reply({"rootUrl": root, "baseUrl": root, **_description()}, headers={"Cache-Control": "no-store"})


@cache
def _description() -> dict[str, Any]:
    kinds = [kind for route in _ROUTES for kind in (route.kind, route.reply)]
    return {
        "kind": "discovery#restDescription",
        "discoveryVersion": "v1",
        "id": "commentanalyzer:v1alpha1",
        "name": "commentanalyzer",
        "version": "v1alpha1",
        "protocol": "rest",
        "servicePath": "",
        "parameters": {name: {"type": "string", "location": "query"} for name in ("key", "alt", "fields", "quotaUser")},
        "resources": {"comments": {"methods": {route.answer.__name__: _method(route) for route in _ROUTES}}},
        "schemas": {kind.__name__: {"id": kind.__name__, **_schema(inline_schema(kind))} for kind in kinds},
    }


def _method(route: Route[Any]) -> dict[str, Any]:
    return {
        "id": f"commentanalyzer.comments.{route.answer.__name__}",
        "path": route.path.removeprefix("/"),
        "httpMethod": "POST",
        "description": route.answer.__doc__,
        "parameters": {},
        "parameterOrder": [],
        "request": {"$ref": route.kind.__name__},
        "response": {"$ref": route.reply.__name__},
    }


def _schema(schema: dict[str, Any]) -> dict[str, Any]:
    """A JSON `schema` in Google's dialect, which has fewer keywords and no choice between a type and null."""
    schema = schema.get("anyOf", [{}])[0] | schema
    plain = {key: schema[key] for key in ("type", "description", "enum") if key in schema}
    nested = {key: _schema(schema[key]) for key in ("items", "additionalProperties") if key in schema}
    fields = {name: _schema(each) for name, each in schema.get("properties", {}).items()}
    return plain | nested | ({"properties": fields} if fields else {})
