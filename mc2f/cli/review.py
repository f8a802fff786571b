"""`mc2f review`."""

import os
import sys
import threading
import webbrowser
from pathlib import Path
from typing import Annotated

from typer import Argument, Option, echo


def review(
    audit_file: Annotated[Path, Argument(help="The file that `serve --audit-file` writes.")],
    labels: Annotated[
        str, Option(metavar="A,B,...", help="The model's labels, for an old file that does not list them.")
    ] = "",
    port: Annotated[int, Option(min=0, max=65535, help="Port on 127.0.0.1.", show_default="any free one")] = 0,
    browser: Annotated[bool, Option(help="Open the page, if this terminal has a desktop.")] = True,
) -> None:
    """Give the texts of an audit file their right labels, on a local page. Answers are saved beside that file."""
    from mc2f.server.review.page_server import serve_review

    def announce(address: str) -> None:
        echo(f"Review at {address}\nEach answer is saved at once. Press Ctrl+C to stop.")
        if browser and _has_desktop():
            threading.Thread(target=webbrowser.open, args=[address], daemon=True).start()

    serve_review(audit_file, [label.strip() for label in labels.split(",") if label.strip()], port, announce)


def _has_desktop() -> bool:
    """Without one, `webbrowser` would start a text browser in the terminal, which cannot run the page."""
    return sys.stdout.isatty() and (sys.platform != "linux" or bool({"DISPLAY", "WAYLAND_DISPLAY"} & set(os.environ)))
