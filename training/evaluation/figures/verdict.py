"""The answer to the user's question: is the classifier safer with the defence?"""

from mc2f.training.evaluation.figures.attackers import strongest
from mc2f.training.evaluation.figures.shares import Json, sign
from mc2f.training.evaluation.suites import DEFENDED, UNDEFENDED

BETTER, WORSE, CANNOT_TELL = "better", "worse", "cannot_tell"


def decide(report: Json) -> tuple[str, str]:
    """The verdict on a `report`, and its reason. It rests on the attacks that keep the meaning."""
    row, cost = strongest(report["attackers"])["valid"], report["clean_cost"]
    gain, clean = row["difference"], cost["accuracy"]["difference"]
    if gain is None:
        return CANNOT_TELL, "one_system"
    if sign(gain) < 0:
        return WORSE, "under_attack"
    if sign(gain) == 0:
        if sign(clean) < 0:
            return WORSE, "on_clean_text"
        return CANNOT_TELL, "both_zero" if row[UNDEFENDED]["value"] == row[DEFENDED]["value"] == 0 else "within_chance"
    # Giving a label to more innocent texts catches more attacks too, as a lower threshold would without any defence.
    fair_gains = [sign(each["now"]["attacked"]["difference"]) for each in report["tradeoffs"].values()]
    if cost["labels"] and sign(cost["innocent"]["difference"]) > 0 and max(fair_gains, default=0) <= 0:
        return CANNOT_TELL, "more_false_positives"
    if sign(clean) < 0 and -clean["value"] >= gain["value"]:
        return CANNOT_TELL, "costs_as_much"
    return BETTER, "under_attack"
