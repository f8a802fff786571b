import numpy as np

from mc2f.training.defence.purifier_trial import Outcome


def outcome(clean_wrong, attacked_right):
    return Outcome(np.arange(1000) >= clean_wrong, np.arange(400) < attacked_right)


def test_a_purifier_is_left_out_only_where_it_does_harm():
    plain = outcome(80, 200)
    assert not outcome(80, 200).harms(plain)
    assert not outcome(82, 199).harms(plain)
    assert outcome(86, 260).harms(plain)
    assert outcome(80, 190).harms(plain)


def test_a_dearer_choice_must_be_plainly_better():
    assert [outcome(80, right).is_worth_more(outcome(80, 200)) for right in (203, 208, 212)] == [False, False, True]
