"""`mc2f pack`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option, echo

from mc2f.cli.options import OverwriteOption


def pack(
    out: Annotated[Path, Option(help="Folder for the copy.")],
    bundle: Annotated[Path | None, Argument(help="Bundle folder.", show_default="the shipped sentiment bundle")] = None,
    overwrite: OverwriteOption = False,
) -> None:
    """Copy a bundle together with its base model's weights, so that it starts with no network."""
    from mc2f.common.outputs import staged_folder
    from mc2f.models.bundle.storage import Bundle, write_bundle

    with staged_folder(out, overwrite) as folder:
        source = Bundle.open(bundle)
        write_bundle(folder, source.manifest, source.defence, source.load_classifier())
    echo(f"Wrote {out}")
