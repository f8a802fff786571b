"""Multi-label and one-logit heads, through the command line."""

import json

import pytest

from tests import toy
from tests.running import run, serving
from tests.training.evaluation.planted import with_head

pytestmark = pytest.mark.slow

ON_TORCH = "--runtime", "torch"


@pytest.fixture(scope="module")
def several(toy_classifier, tmp_path_factory):
    """Negative reviews are rude and harsh, and positive ones kind."""
    mixes = [[2, -2], [1, -1], [-1, 1]]
    return with_head(toy_classifier, tmp_path_factory.mktemp("several"), ("harsh", "rude", "kind"), mixes)


@pytest.fixture
def report(tmp_path):
    (tmp_path / "swaps.tsv").write_text("".join(f"{word}\t{' '.join(near)}\n" for word, near in toy.SWAPS.items()))

    def evaluate(negative, positive, *options, header="label"):
        rows = [f"{text}\t{negative if label == 'negative' else positive}" for text, label in toy.reviews(32, seed=5)]
        (tmp_path / "data.tsv").write_text("\n".join([f"text\t{header}", *rows]))
        files = tmp_path / "data.tsv", "--synonyms", tmp_path / "swaps.tsv", "--out", tmp_path / "out", "--overwrite"
        assert run("evaluate", *files, "--limit", 6, *options) == 0
        return json.loads((tmp_path / "out/report.json").read_text())

    return evaluate


def test_a_single_label_file_scores_one_label_of_several_here_and_on_a_server(report, several, tmp_path):
    local = report("rude", "ok", "--classifier", several, *ON_TORCH)
    assert (local["labels"], local["clean_texts"], local["texts_attacked"]) == (["rude"], 32, 6)
    assert (local["undefended"]["clean"], local["attackers"]["weights"]["raw"]["undefended"]["value"]) == (1, 0)
    assert (local["clean_cost"]["innocent"]["texts"], list(local["tradeoffs"])) == (16, ["rude"])
    lines = map(json.loads, (tmp_path / "out/examples.jsonl").read_text().splitlines())
    assert {(line["label"], line["predicted_label"]) for line in lines} == {("rude", None)}
    with serving("--classifier", several, *ON_TORCH) as server:
        remote = report("rude", "ok", "--url", server.url)
    assert remote["defended"]["by_class"]["rude"]["clean"] == local["defended"]["by_class"]["rude"]["clean"]
    assert remote["defended"]["attacks"][0]["accuracy"] == local["defended"]["attacks"][0]["accuracy"]


@pytest.mark.parametrize(
    ("cells", "header", "options", "labels"),
    [
        (("1\t1", "0\t0"), "rude\tharsh", ("--label-column", "rude", "--label-column", "harsh"), ["harsh", "rude"]),
        (("rude,harsh", "kind"), "labels", (), ["harsh", "rude", "kind"]),
        (("1", "0"), "rude", ("--label-column", "rude"), ["rude"]),
    ],
    ids=["columns", "lists", "one column"],
)
def test_a_multi_label_file_is_read_in_each_of_its_forms(cells, header, options, labels, report, several):
    plain = "--no-defence", "--attack", "unfiltered", *ON_TORCH
    found = report(*cells, "--classifier", several, *plain, *options, header=header)
    assert (found["labels"], found["undefended"]["clean"]) == (labels, 1)
    # One of the six has two deciding words, and the toy may be so sure that greed sees no gain in the first swap.
    assert found["undefended"]["attack_success_rate"] >= 5 / 6


def test_a_one_logit_head_is_named_by_the_label_map_and_obeys_its_threshold(report, toy_classifier, tmp_path):
    model = with_head(toy_classifier, tmp_path / "one", ("LABEL_0",), [[1, -1]])
    options = "--classifier", model, "--label-map", "LABEL_0=spam", "--protect", "spam", "--attack", "human", *ON_TORCH
    usual, strict = report("spam", "ham", *options), report("spam", "ham", *options, "--threshold", "spam=0.9999999")
    recalls = [
        each[system]["by_class"]["spam"]["clean"]["recall"]
        for each in (usual, strict)
        for system in ("undefended", "defended")
    ]
    assert recalls == [1, 1, 0, 0]
