import numpy as np
import pytest

from mc2f.common.errors import UserError
from mc2f.tables import Dataset
from mc2f.training.evaluation.figures.shares import difference, share
from mc2f.training.evaluation.labelling import Labelling, split_label_map

HEAD = ("toxic", "insult", "threat")


def test_the_interval_of_a_share_is_wilsons():
    assert share("x", 81, 263)["x_interval"] == pytest.approx([0.2553, 0.3662], abs=1e-4)  # Newcombe 1998, table II


@pytest.mark.parametrize(("gained", "lost", "texts"), [(0.1, 0.1, 30), (0.2, 0.05, 200), (0.02, 0.0, 100)])
def test_the_paired_interval_holds_the_truth_19_times_in_20_and_is_no_wider_than_it_must_be(gained, lost, texts):
    intervals = []
    for draws in np.random.default_rng(0).uniform(size=(1000, texts)):
        marks = {"undefended": (draws > gained).tolist(), "defended": (draws < 1 - lost).tolist()}
        intervals.append(difference(marks)["interval"])
    lows, highs = np.transpose(intervals)
    assert np.mean((lows <= gained - lost) & (gained - lost <= highs)) >= 0.935
    assert np.mean(highs - lows) < 2 * 1.96 * np.sqrt((gained + lost + 2 / texts) / texts)


@pytest.mark.parametrize(
    ("labels", "label_map", "head", "read", "scored"),
    [
        (["Toxic", "fine"], {}, HEAD, [(0,), ()], (0,)),
        (["toxic", "threat", "ok"], {}, HEAD, [(0,), (2,), ()], (0, 2)),
        (["toxic", "rude", "nice"], {"rude": "insult", "nice": "none"}, HEAD, [(0,), (1,), ()], (0, 1)),
        (["1", "0"], {"1": "threat"}, HEAD, [(2,), ()], (2,)),
        (["1", "0"], {}, ("LABEL_0",), [(0,), ()], (0,)),
    ],
)
def test_a_single_label_file_is_read_for_a_multi_label_head(labels, label_map, head, read, scored):
    labelling = Labelling.match(labels, label_map, head, exclusive=False)
    assert ([labels for _, labels in labelling.read(Dataset(labels, labels, []))], labelling.scored) == (read, scored)


@pytest.mark.parametrize("labels", [["toxic", "threats", "ok"], ["0", "1"], ["spam", "ham"]])
def test_labels_that_could_mean_several_things_are_refused(labels):
    with pytest.raises(UserError, match="--label-map"):
        Labelling.match(labels, {}, HEAD, exclusive=False)


def test_a_label_map_names_the_files_labels_or_the_classifiers():
    assert split_label_map({"0": "ham", "LABEL_0": "ham"}, ["0", "1"]) == ({"0": "ham"}, {"LABEL_0": "ham"})
    assert split_label_map({"LABEL_0": "LABEL_1"}, ["LABEL_0"]) == ({"LABEL_0": "LABEL_1"}, {})
    assert split_label_map({"LABEL_0": "ham"}, ["LABEL_0"]) == ({"LABEL_0": "ham"}, {"LABEL_0": "ham"})
