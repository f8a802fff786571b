import pytest

from mc2f.models.reader.normalisation import identity
from mc2f.training.data.splits import Labelled, in_turns, make_splits

EXAMPLES = [Labelled(f"text {number}", (int(number % 10 == 0),)) for number in range(1000)]


def test_splits_are_disjoint_and_stratified_whatever_the_repeats(capsys):
    repeats = [Labelled(f" {text.upper()}", labels) for text, labels in EXAMPLES]
    splits = make_splits(EXAMPLES + repeats, None, None, fpr=0.05, seed=0)
    texts = [*splits.calibration, *(text for text, _ in splits.training + splits.validation)]
    assert len(texts) == len(set(map(identity, texts))) == 1000
    for part in (splits.training, splits.validation):
        assert sum(label for _, (label,) in part) / len(part) == pytest.approx(0.1, abs=0.011)
    assert len(splits.training) > 750
    assert [text for text, _ in splits.spare] == splits.calibration
    assert "another label" not in capsys.readouterr().err


def test_a_dropped_repeat_with_another_label_is_reported(capsys):
    make_splits([*EXAMPLES, Labelled("Text 1", (1,)), Labelled("text 2", (0,))], None, None, fpr=0.05, seed=0)
    assert "1 of the repeats have another label" in capsys.readouterr().err


@pytest.mark.parametrize("given", [False, True])
def test_corrections_are_always_trained_on_and_win(given):
    corrections = [Labelled(text.upper(), (1 - label,)) for text, (label,) in EXAMPLES[:200]]
    held_out = (EXAMPLES[100:300], [text for text, _ in EXAMPLES[150:400]]) if given else (None, None)
    splits = make_splits(EXAMPLES * 2, *held_out, fpr=0.05, seed=0, corrections=corrections)
    corrected = {identity(text) for text, _ in corrections}
    assert [example for example in splits.training if identity(example.text) in corrected] == corrections
    assert corrected.isdisjoint(map(identity, [*splits.calibration, *(text for text, _ in splits.validation)]))


def test_a_rare_class_comes_in_every_turn():
    assert [label for _, (label,) in in_turns(EXAMPLES)[:200]] == [1, 0] * 100
