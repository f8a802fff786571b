"""What the releases left of re-scoring jobs on in.csv: finished ones, and ones killed after their first chunk."""

import pytest

from tests.running import run
from tests.server.rescore.test_rescore import read_back

pytestmark = pytest.mark.slow

ARCHIVES = {1: ("1/bundle", "1/rescoring"), 2: ("2/bundles", "2/rescoring")}
ROWS = {1: 2500, 2: 1300}
MODELS = {1: ("--bundle", "bundle"), 2: ("--bundle", "defended")}


@pytest.fixture
def folder(release, unpack, monkeypatch):
    monkeypatch.chdir(unpacked := unpack(*ARCHIVES[release]))
    return unpacked


def rescore(*options):
    return run("rescore", "in.csv", "--runtime", "torch", *options)


@pytest.mark.parametrize(
    ("release", "out", "model"),
    [
        (1, "unfinished.csv", MODELS[1]),
        (2, "unfinished.csv", MODELS[2]),
        (2, "bare.csv", ("--classifier", "classifier")),
    ],
)
def test_a_half_finished_job_ends_with_all_its_rows(release, out, model, folder):
    if release == 1:  # nothing ties such a part to its rows, so it must not be believed
        part = folder / "unfinished.csv.partial/parts/0.json"
        part.write_text(part.read_text().replace("positive", "negative"))
    assert rescore(*model, "--out", out) == 0
    rows, expected = read_back(folder / out), read_back(folder / "finished.csv")
    assert (len(rows), list(rows[0])) == (ROWS[release], list(expected[0]))
    for name in ("id", "text", "predicted_label", "error", *["bundle"] * ("--bundle" in model)):
        assert [row[name] for row in rows] == [row[name] for row in expected]
    assert not (folder / f"{out}.partial").exists()


@pytest.mark.parametrize(
    ("release", "out", "model"),
    [(1, "finished.csv", MODELS[1]), (2, "finished.csv", MODELS[2]), (2, "labels.jsonl", ("--bundle", "multi-label"))],
)
def test_their_outputs_count_as_earlier_ones(release, out, model, folder, toy_bundle, capsys):
    assert rescore(*model, "--out", "new.csv", "--previous", out) == 0
    assert f"of {ROWS[release]:,} rows; 0 more have no earlier verdict" in capsys.readouterr().out
    assert rescore(*model, "--out", out, "--overwrite") == 0
    assert run("pack", toy_bundle, "--out", model[1], "--overwrite") == 0
