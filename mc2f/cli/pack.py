"""`mc2f pack`."""

from pathlib import Path
from typing import Annotated

from typer import Context, Option, echo

from mc2f.cli.claims import claim
from mc2f.cli.flags.common import BundleArgument, OverwriteOption
from mc2f.cli.flags.groups import with_groups
from mc2f.cli.flags.model import SourceFlags
from mc2f.common.kinds import BUNDLE


@with_groups()
def pack(
    ctx: Context,
    out: Annotated[Path, Option(help="Folder for the copy.")],
    bundle: BundleArgument = None,
    overwrite: OverwriteOption = False,
    *,
    source: SourceFlags,
) -> None:
    """Copy a bundle, or a --classifier, together with all its weights, so that it starts with no network."""
    from mc2f.common.outputs import staged_folder
    from mc2f.models.bundle.storage import Bundle
    from mc2f.models.bundle.unfitted import Unfitted

    claim(ctx, "out", BUNDLE)
    spec = source.spec(bundle)
    with staged_folder(out, BUNDLE, overwrite=overwrite) as folder:
        if spec.classifier:
            Unfitted.open(spec.classifier, spec.revision, spec.task, spec.label_map).pack(folder)
        else:
            Bundle.open(spec.bundle).pack(folder)
    echo(f"Wrote {out}")
