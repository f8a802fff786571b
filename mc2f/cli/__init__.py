"""The command line. Commands import what they need when they run, so that `--help` answers at once."""

import os
import sys

import typer

from mc2f.cli.calibrate import calibrate
from mc2f.cli.classify import classify
from mc2f.cli.correct import correct
from mc2f.cli.defend import defend
from mc2f.cli.erase import erase
from mc2f.cli.evaluate import evaluate
from mc2f.cli.geometry import geometry
from mc2f.cli.pack import pack
from mc2f.cli.rescore import rescore
from mc2f.cli.review import review
from mc2f.cli.serve import CONTEXT, serve
from mc2f.cli.train import train
from mc2f.common.errors import EncoderError, UserError

app = typer.Typer(
    help="Keep a text classifier right when someone rewrites the input to fool it.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
app.command(context_settings=CONTEXT)(serve)
for command in (classify, defend, train, calibrate, correct, evaluate, geometry, rescore, review, erase, pack):
    app.command()(command)


def main() -> None:
    # Otherwise torch's threads spin while they wait for each other, which takes the cores from those that work.
    os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")
    try:
        app(prog_name="mc2f")
    except (UserError, EncoderError, OSError) as error:
        sys.exit(f"error: {error}")
