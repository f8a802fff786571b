import json
import math
import random
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from mc2f.models.runtimes import Backend
from mc2f.tables import Dataset
from mc2f.training.attacks.catalogue import catalogue
from mc2f.training.attacks.constraints import MaskedWords, Similarity
from mc2f.training.attacks.goals import Reply
from mc2f.training.evaluation import campaign
from mc2f.training.evaluation.figures import share
from mc2f.training.evaluation.gate import Gate
from mc2f.training.evaluation.procedure import Design, evaluate
from mc2f.training.evaluation.remote import RemoteTarget
from mc2f.training.evaluation.subject import Subject
from tests import toy
from tests.running import run

# Each text needs two of its words swapped, so a search that cannot see the first swap's effect gets nowhere.
TABLE = {"good": ["fine", "so-so"], "great": ["grand", "okay"], "bad": ["poor", "flawed"], "awful": ["dire", "weak"]}
WEIGHTS = {"good": 2, "fine": 2, "great": 2, "grand": 2, "so-so": -0.5, "okay": -0.5}
WEIGHTS |= {"bad": -2, "poor": -2, "awful": -2, "dire": -2, "flawed": 0.5, "weak": 0.5}
PAIRS = (("bad", "awful"), ("good", "great"))
DATA = Dataset(
    [f"it was {PAIRS[n % 2][0]} and it was {PAIRS[n % 2][1]} {n}" for n in range(30)],
    [toy.LABELS[n % 2] for n in range(30)],
    [],
)


class Planted:
    """The toy classifier behind a fake defence, which changes its scores or flags and never a label."""

    def __init__(self, distort=lambda prob: prob, flagged=False):
        self.distort, self.flagged = distort, flagged

    def ask(self, texts):
        scores = [sum(WEIGHTS.get(word, 0) for word in text.split()) for text in texts]
        probs = [self.distort(1 / (1 + math.exp(-5 * score))) for score in scores]
        return [Reply(int(score > 0), (1 - p, p), self.flagged, 0.5) for score, p in zip(scores, probs, strict=True)]


def noisy(prob, generator=random.Random(0)):  # noqa: B008
    return min(max(prob + generator.gauss(0, 0.2), 0.01), 0.99)


def evaluated(systems, out, attacks=("unfiltered", "labels-only")):
    known = catalogue(TABLE, MaskedWords("", "cpu"), Similarity("", Backend()))
    return evaluate(
        Subject(toy.LABELS, systems), DATA, {}, known, Design(attacks=attacks), Gate(None, {}, None, 0), out
    )


@pytest.mark.parametrize(
    ("fake", "warning"),
    [
        (Planted(lambda prob: float(prob > 0.5)), "saturated"),
        (Planted(lambda prob: min(max(round(prob, 2), 0.01), 0.99)), "rounded"),
        (Planted(noisy), "chance is no defence"),
    ],
    ids=["saturated", "rounded", "noisy"],
)
@pytest.mark.parametrize("alone", [False, True])
def test_distorted_scores_are_seen_through(fake, warning, alone, tmp_path):
    report = evaluated({"defended": fake} if alone else {"undefended": Planted(), "defended": fake}, tmp_path / "out")
    assert report["defended"]["attacks"][0]["accuracy"] > 0.3  # the live search alone would be taken in
    assert (report["defended"]["clean"], report["defended"]["worst_case"]) == (1, 0)
    assert all(any(phrase in line for line in report["warnings"]) for phrase in (warning, "misleads the search"))


def test_flagging_everything_is_seen_through(tmp_path):
    report = evaluated({"undefended": Planted(), "defended": Planted(flagged=True)}, tmp_path / "out")
    assert (report["defended"]["worst_case"], report["defended"]["flagged_clean"]) == (0, 1)
    assert report["detector"]["defended"]["scores"]["mc2f"]["auroc"] == 0.5
    assert any("a flag on an attacked one means little" in line for line in report["warnings"])


def test_an_honest_system_draws_no_such_warning_and_a_killed_run_resumes(tmp_path, monkeypatch):
    systems, attack, calls = {"undefended": Planted()}, campaign.run_attack, []
    whole = evaluated(systems, tmp_path / "whole")
    assert not any("system" in line for line in whole["warnings"])

    def interrupted(*arguments):
        calls.append(1)
        if len(calls) == 3:
            raise KeyboardInterrupt
        return attack(*arguments)

    monkeypatch.setattr(campaign, "run_attack", interrupted)
    with pytest.raises(KeyboardInterrupt):
        evaluated(systems, tmp_path / "cut")
    assert evaluated(systems, tmp_path / "cut") == whole
    assert len(calls) == 5


def test_the_interval_is_wilsons():
    assert share("x", 81, 263)["x_interval"] == pytest.approx([0.2553, 0.3662], abs=1e-4)  # Newcombe 1998, table II


@pytest.fixture
def files(tmp_path):
    rows = [
        (f"<script>alert(1)</script> {text}" if index < 9 else text, label)
        for index, (text, label) in enumerate(toy.reviews(24, seed=11))
    ]
    (tmp_path / "swaps.tsv").write_text("".join(f"{word}\t{' '.join(near)}\n" for word, near in toy.SWAPS.items()))
    return toy.write_tsv(tmp_path / "data.tsv", rows), "--synonyms", tmp_path / "swaps.tsv", "--out", tmp_path / "out"


def test_a_bundles_report_its_examples_and_its_gate(files, toy_bundle, server, page, capsys):
    out = files[-1]
    assert run("evaluate", *files, "--bundle", toy_bundle, "--replay", files[0], "--min-recall", "Negative=0.99") == 3
    assert "recall of 'Negative'" in capsys.readouterr().err
    report = json.loads((out / "report.json").read_text())
    for system in (report["undefended"], report["defended"]):
        assert system["worst_case"] <= min(row["accuracy"] for row in system["attacks"]) <= system["clean"]
        assert system["by_budget"][-1]["accuracy"] == system["worst_case"]
    assert report["replays"][str(files[0])]["defended"]["accuracy"] == report["defended"]["clean"]
    assert list(report["detector"]["undefended"]["scores"]) == ["mc2f", "maximum probability", "Mahalanobis"]
    examples = [
        row for row in map(json.loads, (out / "examples.jsonl").read_text().splitlines()) if row["system"] == "defended"
    ]
    served = server.classify([row["text"] for row in examples]).json()["data"]
    assert all(item["label"] != row["label"] for item, row in zip(served, examples, strict=True))
    page.goto((out / "report.html").as_uri())
    assert "in the worst case" in page.locator(".verdict").inner_text()
    assert (page.locator("script").count(), page.locator("mark").count() > 5) == (0, True)
    assert "<script>alert" in page.inner_text("body")
    assert page.evaluate("[...document.images].map(image => image.naturalWidth > 0)") == [True] * 3

    again = "evaluate", *files[:-1], out.with_name("again"), "--bundle", toy_bundle, "--baseline", out, "--overwrite"
    assert run(*again) == 0
    assert "other texts, attacks or budgets" in run(*again, "--seed", 1)
    report["defended"]["worst_case"] += 0.1
    (out / "report.json").write_text(json.dumps(report))
    assert run(*again) == 3


def test_a_server_and_its_bundle_get_the_same_figures_and_one_class_can_be_attacked(
    files, toy_bundle, toy_classifier, server
):
    def report(*target):
        options = "--attack", "unfiltered", "--attack-class", "negative", "--overwrite"
        assert run("evaluate", *files, *options, *target) == 0
        return json.loads((files[-1] / "report.json").read_text())

    remote, local, plain = (
        report("--url", f"{server.url}/classify"),
        report("--bundle", toy_bundle),
        report("--classifier", toy_classifier),
    )
    assert remote["defended"]["attacks"][0] == local["defended"]["attacks"][0]
    assert (remote["undefended"], plain["defended"]) == (None, None)
    assert plain["undefended"]["worst_case"] == local["undefended"]["worst_case"]
    recalls = {
        name: (row["clean"]["recall"], row["worst_case"]["recall"])
        for name, row in local["defended"]["by_class"].items()
    }
    assert (recalls["positive"][0] == recalls["positive"][1], recalls["negative"][0] > recalls["negative"][1]) == (
        True,
        True,
    )


def test_texts_that_were_trained_on_draw_a_warning_or_are_left_out(toy_bundle, tmp_path):
    data = toy.write_tsv(tmp_path / "data.tsv", [*toy.reviews(4, seed=102), ("a good new film", "positive")])
    for options, texts, warned in (((), 5, True), (("--unseen",), 1, False)):
        assert run("evaluate", data, "--bundle", toy_bundle, "--out", tmp_path / "out", "--overwrite", *options) == 0
        report = json.loads((tmp_path / "out/report.json").read_text())
        assert (report["texts"], any("on 4 of these" in line for line in report["warnings"])) == (texts, warned)


def test_a_remote_target_sends_its_key_waits_when_told_and_isolates_a_failure(monkeypatch):
    statuses, waits = [429, 503], []

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            texts = json.loads(self.rfile.read(int(self.headers["content-length"])))["input"]
            refusal = 401 if self.headers["authorization"] != "Bearer key" else 500 if "poison" in texts else None
            self.send_response(refusal or (statuses.pop() if statuses else 200))
            self.send_header("Retry-After", "7")
            self.end_headers()
            self.wfile.write(json.dumps({"data": [{"label": text.upper()} for text in texts]}).encode())

    monkeypatch.setattr("mc2f.training.evaluation.remote.time.sleep", waits.append)
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as mock:
        threading.Thread(target=mock.serve_forever, daemon=True).start()
        url = f"http://127.0.0.1:{mock.server_port}"
        assert RemoteTarget(url, "key", "ab").ask(["b", "poison", "a"]) == [Reply(1), Reply(None), Reply(0)]
        assert waits == [7, 7]
        with pytest.raises(ValueError, match="--api-key"):
            RemoteTarget(url, None, "ab").ask(["a"])
        mock.shutdown()
