import pytest

from mc2f import UserError
from mc2f.models.policy import Policy

TOXIC = ("toxic", "severe_toxic", "obscene", "threat", "insult", "identity_hate")


@pytest.mark.parametrize(
    ("labels", "harmful"),
    [
        (("ham", "spam"), ("spam",)),
        (("SAFE", "INJECTION"), ("INJECTION",)),
        (("BENIGN", "INJECTION", "JAILBREAK"), ("INJECTION", "JAILBREAK")),
        (("Not Spam", "Spam"), ("Spam",)),
        (("non-toxic", "toxic"), ("toxic",)),
        (("nothate", "hate"), ("hate",)),
        (("neutral", "toxic"), ("toxic",)),
        (("hate speech", "offensive language", "neither"), ("hate speech", "offensive language")),
        (("OK", "H", "SH"), ("H", "SH")),
        (("negative", "positive"), ()),
        (("negative", "neutral", "positive"), ()),
        (("contradiction", "neutral", "entailment"), ()),
        (("LABEL_0", "LABEL_1"), ()),
        (("notes", "nonfiction"), ()),
    ],
)
def test_the_other_classes_are_harmful_where_one_is_plainly_harmless(labels, harmful):
    assert Policy().harmful(labels, exclusive=True) == harmful


def test_labels_that_describe_a_text_are_not_harmful():
    labels = ("toxicity", "identity_attack", "male", "female", "muslim", "black", "psychiatric_or_mental_illness")
    assert Policy().harmful(labels, exclusive=False) == ("toxicity", "identity_attack")
    assert Policy(harmless=("question",)).harmful(("spam", "question"), exclusive=False) == ("spam",)


def test_naming_a_label_leaves_the_others_harmful():
    assert Policy(protect=("toxic",)).harmful(TOXIC, exclusive=False) == TOXIC
    assert Policy(protect=("spam",)).harmful(("ok", "spam", "abuse"), exclusive=True) == ("spam", "abuse")
    assert Policy(protect=("b",)).harmful(("a", "b", "c"), exclusive=True) == ("b",)
    assert Policy(harmless=("a",)).harmful(("a", "b", "c"), exclusive=True) == ("b", "c")


def test_a_bundles_choices_apply_unless_others_are_given():
    labels, stored = ("a", "b", "c"), Policy(protect=("b",), thresholds={"b": 0.2, "c": 0.3})
    assert Policy().checked(labels, stored) == stored
    given = Policy(protect=("C",), thresholds={"B": 0.9}).checked(labels, stored)
    assert (given.protect, given.thresholds) == (("c",), {"b": 0.9, "c": 0.3})
    assert Policy(harmless=("b",)).checked(labels, stored).protect == ()
    with pytest.raises(UserError, match="keep one of them"):
        Policy(protect=("a",), harmless=("A",)).checked(labels)
