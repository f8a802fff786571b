"""The review page's server, which answers only its own page on this machine.

The texts are private. So it listens on the loopback address, and refuses other host names, which another site could
point at that address. Its routes need a token, which only the printed address carries. The token is sent as a
header and not as a cookie, so a request that another site makes in the same browser does not have it.
"""

import hmac
import secrets
import socket
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Any

import uvicorn
from fastapi import APIRouter, Body, Depends, FastAPI, Header, HTTPException, Request, Response
from fastapi.middleware.trustedhost import TrustedHostMiddleware
from fastapi.responses import FileResponse, JSONResponse
from filelock import Timeout

from mc2f.common.errors import UserError
from mc2f.common.progress import say
from mc2f.server.audit.private_files import sole_use
from mc2f.server.playground import STATIC, PageFiles, page_response
from mc2f.server.review.session import Review
from mc2f.server.review.worklist import Choice, OutdatedError, Worklist
from mc2f.tables.audit import existing_parts

_LOOPBACK = "127.0.0.1"
_OWN_FILES = Path(__file__).with_name("static")
_Tab = Annotated[str, Header(description="Tells the browser's tabs apart, so that each undoes only its own answers.")]


def serve_review(audit: Path, labels: Sequence[str], port: int, announce: Callable[[str], None]) -> None:
    """Serve the review of an `audit` file on a `port` until interrupted. `announce` gets the page's address.

    `labels` are the model's, for a file that does not list them.
    """
    existing_parts(audit)
    try:
        lock = sole_use(audit, "review").acquire()
    except Timeout:
        raise UserError(f"another `mc2f review` has {audit} open; use its page, or stop it") from None
    except OSError as error:
        raise UserError(f"cannot save answers beside {audit} ({error.strerror}); review a copy elsewhere") from None
    with lock, _listener(port) as listener:
        review = Review(audit, labels)
        for worklist in review.worklists:
            say("{texts:,} texts in {groups:,} groups, {answered:,} answered, in {file}".format(**worklist.summary()))
        token = secrets.token_urlsafe(24)
        config = uvicorn.Config(create_app(review, token), log_level="error", lifespan="off")
        announce(f"http://{_LOOPBACK}:{listener.getsockname()[1]}/#{token}")
        with suppress(KeyboardInterrupt):
            uvicorn.Server(config).run([listener])
    for worklist in review.worklists:
        if worklist.file.answers:
            say("To make a bundle that has learnt the answers, and to serve it:\n  {}\n  {}".format(*worklist.commands))


def _listener(port: int) -> socket.socket:
    try:
        return socket.create_server((_LOOPBACK, port))
    except OSError:
        raise UserError(f"port {port} is in use or not allowed; choose another --port, or leave it out") from None


def create_app(review: Review, token: str) -> FastAPI:
    """The page for a `review`, for holders of the `token`. Handlers run on the event loop, so never two at a time."""
    worklists = review.worklists

    async def authorised(response: Response, authorization: Annotated[str, Header()] = "") -> None:
        response.headers["Cache-Control"] = "no-store"
        if not hmac.compare_digest(authorization.encode(), f"Bearer {token}".encode()):
            raise HTTPException(401, "open the address that `mc2f review` printed, with the part after the #")

    def worklist(model: int) -> Worklist:
        if not 0 <= model < len(worklists):
            raise UserError("there is no such model; load the page again")
        return worklists[model]

    def view(model: int, group: int | None, tab: str) -> dict[str, Any]:
        """All that the page shows. There is no group once every text has its answer."""
        found = worklists[model]
        shown = None if group is None else found.shown(group)
        summaries, listed = [each.summary() for each in worklists], found.listed(group)
        return {"models": summaries, "model": model, "group": shown, "list": listed, "can_undo": found.can_undo(tab)}

    api = APIRouter(prefix="/api", dependencies=[Depends(authorised)])

    @api.get("/group")
    async def group(model: int | None = None, index: int | None = None, tab: _Tab = "") -> dict[str, Any]:
        review.refresh()
        if model is None:
            model = next((place for place, each in enumerate(worklists) if each.first_open() is not None), 0)
        found = worklist(model)
        return view(model, found.first_open() if index is None or index >= len(found.groups) else index, tab)

    @api.post("/answer")
    async def answer(model: Annotated[int, Body()], choice: Choice, tab: _Tab = "") -> dict[str, Any]:
        with review.changing():
            worklist(model).answer(choice, tab)
        return view(model, worklist(model).first_open(choice.group), tab)

    @api.post("/undo")
    async def undo(model: Annotated[int, Body(embed=True)], tab: _Tab = "") -> dict[str, Any]:
        with review.changing():
            return view(model, worklist(model).undo(tab), tab)

    app = FastAPI(openapi_url=None)
    app.add_middleware(TrustedHostMiddleware, allowed_hosts=[_LOOPBACK, "localhost"])
    app.include_router(api)
    app.mount("/playground", PageFiles(directory=STATIC))  # the two pages share their marks and colours
    app.mount("/review", PageFiles(directory=_OWN_FILES))

    @app.get("/")
    async def page() -> FileResponse:
        return page_response(_OWN_FILES / "index.html")

    @app.exception_handler(UserError)
    async def refused(request: Request, error: UserError) -> JSONResponse:
        return JSONResponse({"detail": str(error)}, 409 if isinstance(error, OutdatedError) else 400)

    @app.exception_handler(OSError)
    async def not_saved(request: Request, error: OSError) -> JSONResponse:
        cure = "earlier answers are safe. Make room beside the audit file, or make that folder writable, and try again"
        return JSONResponse({"detail": f"that was not saved ({error.strerror}); {cure}"}, 507)

    return app
