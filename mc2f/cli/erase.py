"""`mc2f erase`."""

from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Annotated

from typer import Argument, Option, echo

from mc2f.common.errors import UserError


def erase(
    audit_files: Annotated[list[Path], Argument(help="Files that `serve --audit-file` writes.")],
    author: Annotated[
        list[str] | None, Option(help="An author, as sent in `authors` or `sessionId`. Repeatable.")
    ] = None,
    id: Annotated[list[str] | None, Option(help="A text's id, from `ids` or `clientToken`. Repeatable.")] = None,
    older_than: Annotated[
        float | None, Option(min=0, max=36500, metavar="DAYS", help="Also all audit records of at least this age.")
    ] = None,
) -> None:
    """Remove an author's or a text's records from audit files and their reviews' answers. The server may be running."""
    if not (author or id) and older_than is None:
        raise UserError("nothing is named to erase; give --author, --id or --older-than")
    from mc2f.server.audit import erasure

    before = None if older_than is None else (datetime.now(UTC) - timedelta(days=older_than)).isoformat()
    selection = erasure.Selection(frozenset(author or ()), frozenset(id or ()), before)
    results = []
    for audit in audit_files:
        results += (erased := erasure.erase(audit, selection))
        for each in erased:
            echo(f"{each.path}: erased {each.removed:,} {'line' if each.removed == 1 else 'lines'}")
    if damaged := next((each for each in results if each.unreadable), None):
        raise UserError(
            f"{damaged.path}, line {damaged.unreadable[0]} cannot be read, so it was left as it is; "
            "correct or remove that line, and run this again"
        )
