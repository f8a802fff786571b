"""The server's pages: the playground at /, and the API's documentation at /docs."""

from pathlib import Path
from typing import Any

from fastapi import FastAPI, Response
from fastapi.responses import FileResponse
from fastapi.staticfiles import StaticFiles

STATIC = Path(__file__).with_name("static")

# The browser enforces that a page loads nothing from another host, and runs no script that is written into it.
_POLICY = "default-src 'self'; img-src 'self' data:; base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
_DOCS_POLICY = f"{_POLICY}; style-src 'self' 'unsafe-inline'"  # Swagger UI styles its elements
# A browser asks each time whether a file has changed, or after an upgrade it would mix old scripts with new ones.
_ASK_AGAIN = {"Cache-Control": "no-cache"}


class PageFiles(StaticFiles):
    """The scripts and styles of a page."""

    def file_response(self, *arguments: Any, **options: Any) -> Response:
        response = super().file_response(*arguments, **options)
        response.headers.update(_ASK_AGAIN)
        return response


def page_response(path: Path, policy: str = _POLICY) -> FileResponse:
    """The page at `path`, under a content security `policy`."""
    return FileResponse(path, headers={"Content-Security-Policy": policy, **_ASK_AGAIN})


def add_pages(app: FastAPI) -> None:
    """Add the pages and their files to `app`, which must be made with `docs_url=None` and `redoc_url=None`."""
    app.mount("/playground/swagger", PageFiles(packages=[("fastapi_swagger", "resources")]))
    app.mount("/playground", PageFiles(directory=STATIC))

    @app.get("/", include_in_schema=False)
    async def playground() -> FileResponse:
        return page_response(STATIC / "index.html")

    @app.get("/docs", include_in_schema=False)
    async def docs() -> FileResponse:
        return page_response(STATIC / "docs.html", _DOCS_POLICY)
