"""`mc2f classify`."""

import json
from typing import Annotated

from typer import Argument, Option, echo

from mc2f.cli.flags import common as shared
from mc2f.cli.flags.groups import with_groups
from mc2f.cli.flags.model import ModelFlags, SourceFlags
from mc2f.common.imports import without_collection
from mc2f.models.verdict import Verdict


@with_groups()
def classify(
    texts: Annotated[list[str], Argument(metavar="TEXT...", help="One argument for each text, in quotes.")],
    bundle: shared.BundleOption = None,
    as_json: Annotated[bool, Option("--json", help="Print each verdict as an item of /classify's data.")] = False,
    *,
    source: SourceFlags,
    model: ModelFlags,
) -> None:
    """Print a verdict for each text."""
    with without_collection():
        from mc2f.models.defender import Defender

    defender = Defender.open(model.spec(bundle, source))
    for index, verdict in enumerate(defender.classify(texts)):
        echo(json.dumps(verdict.as_item(index)) if as_json else _line(verdict, defender.labels))


def _line(verdict: Verdict, labels: tuple[str, ...]) -> str:
    given = [f"{label}  {verdict.probs[labels.index(label)]:.3f}" for label in verdict.labels]
    parts = given or ["no label"]
    if detection := verdict.detection:
        parts.append(f"flagged: {', '.join(detection.reasons)}" if detection.flagged else "not flagged")
        if detection.p_value is not None:
            parts.append(f"p={detection.p_value:.3g}")
        if detection.purified:
            parts.append(f"purified, was {detection.label_before_purification or 'no label'}")
    if verdict.abstained:
        parts.append("abstained")
    return "  ".join(parts)
