"""`mc2f classify`."""

import json
from typing import Annotated

from typer import Argument, Option, echo

from mc2f.cli import options as shared
from mc2f.models.options import Device, OnFlag, Precision, Runtime
from mc2f.models.verdict import Verdict


def classify(
    texts: Annotated[list[str], Argument(metavar="TEXT...", help="One argument for each text, in quotes.")],
    bundle: shared.BundleOption = None,
    as_json: Annotated[bool, Option("--json", help="Print each verdict as an item of /classify's data.")] = False,
    device: shared.DeviceOption = Device.AUTO,
    runtime: shared.RuntimeOption = Runtime.AUTO,
    precision: shared.PrecisionOption = Precision.AUTO,
    no_defence: shared.NoDefenceOption = False,
    on_flag: shared.OnFlagOption = OnFlag.PURIFY,
    protect: shared.ProtectOption = None,
) -> None:
    """Print a verdict for each text."""
    from mc2f.models.defender import Defender

    defender = Defender.load(bundle, **shared.load_options(device, runtime, precision, no_defence, on_flag, protect))
    for index, verdict in enumerate(defender.classify(texts)):
        echo(json.dumps(verdict.as_item(index)) if as_json else _line(verdict))


def _line(verdict: Verdict) -> str:
    parts = [verdict.label, f"{max(verdict.probs):.3f}"]
    if detection := verdict.detection:
        parts.append(f"flagged: {', '.join(detection.reasons)}" if detection.flagged else "not flagged")
        parts.append(f"p={detection.p_value:.3g}")
        if detection.purified:
            parts.append(f"purified, was {detection.label_before_purification}")
    if verdict.abstained:
        parts.append("abstained")
    return "  ".join(parts)
