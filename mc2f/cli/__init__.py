"""The command line. Commands import what they need when they run, so that `--help` answers at once."""

import sys

import typer

from mc2f.models.errors import UserError
from mc2f.tables import TableError

app = typer.Typer(
    help="Keep a text classifier right when someone rewrites the input to fool it.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)


def main() -> None:
    try:
        app(prog_name="mc2f")
    except (UserError, TableError, OSError) as error:
        sys.exit(f"error: {error}")
