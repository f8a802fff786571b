"""The server's pages: the playground at /, and the API's documentation at /docs."""

from pathlib import Path

from fastapi import FastAPI
from fastapi.responses import FileResponse
from fastapi.staticfiles import StaticFiles

STATIC = Path(__file__).with_name("static")

# The browser enforces that a page loads nothing from another host, and runs no script that is written into it.
PAGE_POLICY = "default-src 'self'; img-src 'self' data:; base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
_DOCS_POLICY = f"{PAGE_POLICY}; style-src 'self' 'unsafe-inline'"  # Swagger UI styles its elements


def add_pages(app: FastAPI) -> None:
    """Add the pages and their files to `app`, which must be made with `docs_url=None` and `redoc_url=None`."""
    app.mount("/playground/swagger", StaticFiles(packages=[("fastapi_swagger", "resources")]))
    app.mount("/playground", StaticFiles(directory=STATIC))

    @app.get("/", include_in_schema=False)
    async def playground() -> FileResponse:
        return FileResponse(STATIC / "index.html", headers={"Content-Security-Policy": PAGE_POLICY})

    @app.get("/docs", include_in_schema=False)
    async def docs() -> FileResponse:
        return FileResponse(STATIC / "docs.html", headers={"Content-Security-Policy": _DOCS_POLICY})
