"""Signs that a result is better than the truth (after Carlini et al. 2019)."""

from collections.abc import Iterator, Sequence

from mc2f.training.attacks.goals import Reply
from mc2f.training.evaluation.campaign import differ
from mc2f.training.evaluation.figures.shares import Json
from mc2f.training.evaluation.suites import ALWAYS, GUIDED, LABELS_ONLY, LIVE, REPLAY

_NOTICEABLE = 0.05
_FEWEST_TEXTS = 100


def system_warnings(
    name: str, figures: Json, clean: Sequence[Reply], again: Sequence[Reply], fpr: float | None
) -> Iterator[str]:
    """Warnings about the system `name`. It gave the replies `clean`, and then `again` to the same texts."""
    who = f"The {name} system"
    runs = {(run["attack"], run["mode"]): run for run in figures["attacks"]}
    for (attack, mode), run in runs.items():
        live = runs.get((ALWAYS if attack == LABELS_ONLY else attack, LIVE), run)
        blind = mode in {REPLAY, GUIDED} or attack == LABELS_ONLY
        if blind and run["accuracy"] < live["accuracy"] - max(_NOTICEABLE, 2.5 / len(clean)):
            yield f"{who} misleads the search: {attack} ({mode}) does better without its scores than with them."
        if mode == LIVE and run["without_candidates"] > len(clean) // 5:
            yield f"{attack} found nothing to try on {run['without_candidates']} texts; that is no robustness."
        if run["gave_up"] > len(clean) // 10:
            yield f"{attack} gave up on {run['gave_up']} texts after the judge's rejections; a longer search may win."
    scored = [reply.probs for reply in clean if reply.probs]
    if not scored:
        yield f"{who} gives labels only, so most searches were blind. An attacker with a similar model would do better."
    elif sum(not 0 < min(probs) < 1 for probs in scored) > len(scored) / 10:
        yield f"{who} has saturated scores, which stall a search."
    elif len(scored) >= 10 and all(abs(round(prob, 3) - prob) < 1e-15 for probs in scored for prob in probs):
        yield f"{who} has rounded scores, which stall a search."
    if any(map(differ, clean, again)):
        yield f"{who} answers the same text differently from one time to the next; chance is no defence."
    curve = [point["accuracy"] for point in figures["by_budget"]]
    if curve[0] == curve[-1] > 0:
        yield f"No attack on the {name} system gained from more queries. Check that they have candidates here."
    if (flagged := figures["flagged_clean_interval"])[0] > 2 * (fpr or 0.05):
        yield f"{who} flags at least {flagged[0]:.0%} of clean texts, so a flag on an attacked one means little."
    if figures["errors"]:
        yield f"{who} failed, timed out or wavered on {figures['errors']} texts. They count as lost."


def sample_warnings(texts: int, rows: int, trained_on: int, has_table: bool) -> Iterator[str]:
    """Warnings about the number of attacked `texts`, and of the file's `rows` that the bundle was `trained_on`."""
    if trained_on:
        yield f"The bundle was trained or calibrated on {trained_on} of these {rows} texts; use others, or --unseen."
    if texts < _FEWEST_TEXTS:
        yield f"With {texts} texts attacked, the intervals are wide."
    if not has_table:
        yield "Word swaps came from WordNet alone, which training also uses; give --synonyms for a harder test."
