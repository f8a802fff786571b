"""What early verdicts cost: the labels that the full depth gives and the screen lets pass."""

from collections.abc import Collection

from mc2f.training.attacks.driver import Target
from mc2f.training.evaluation.figures.findings import Findings
from mc2f.training.evaluation.figures.shares import Json, share, share_of
from mc2f.training.evaluation.suites import DEFENDED


def screen_figures(found: Findings, full_depth: Target, harmful: Collection[int]) -> Json:
    """From what was `found`, and the defence at `full_depth`. A catch is a text with one of the `harmful` labels."""
    replies = found.replies[DEFENDED]
    clean = [replies[text] for text, _ in found.clean]
    passed = full_depth.ask([text for text, _ in found.clean if set(harmful).isdisjoint(replies[text].given)])
    lost, caught = (sum(not set(harmful).isdisjoint(each.given) for each in own) for own in (passed, clean))

    wins = [
        (place, run.attack, result.text)
        for run, results in found.results.items()
        for place, result in enumerate(results)
        if run.system == DEFENDED and result.status == "fooled"
    ]
    attacked = found.sample.attacked
    owed = [
        (place, attack)
        for (place, attack, _), reply in zip(wins, full_depth.ask([text for *_, text in wins]), strict=True)
        if not reply.is_wrong(attacked[place].label)
    ]
    at_risk = [at for at, (text, label) in enumerate(attacked) if label in harmful and label in replies[text].given]
    return {
        **share_of("left_early", [reply.early for reply in clean]),
        **share("catches_lost", lost, lost + caught),
        "texts_attacked": len(at_risk),
        **share_of("passed_by_the_screen", [place in dict(owed) for place in at_risk]),
        "by_attack": {name: len({place for place, attack in owed if attack == name}) for _, name in owed},
    }
