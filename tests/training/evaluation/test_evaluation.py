import json
import lzma
import random
import tarfile
import threading
from dataclasses import replace
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import count
from types import SimpleNamespace

import pytest
import torch

from mc2f.models.runtimes.torch_runtime import TorchRuntime
from mc2f.tables import Dataset
from mc2f.training.attacks.goals import Reply
from mc2f.training.attacks.meaning.judge import Judge
from mc2f.training.evaluation import campaign, procedure, suites
from mc2f.training.evaluation.design import Files
from mc2f.training.evaluation.remote import RemoteTarget
from tests import toy
from tests.running import ROOT, run
from tests.training.evaluation.planted import STURDY, Planted, data, evaluated

pytestmark = pytest.mark.slow

BLIND = ("unfiltered", "labels-only")


def noisy(prob, generator=random.Random(0)):  # noqa: B008
    return min(max(prob + generator.gauss(0, 0.2), 0.01), 0.99)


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
    systems = {"defended": fake} if alone else {"undefended": Planted(), "defended": fake}
    report = evaluated(systems, tmp_path / "out", attacks=BLIND)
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
    whole = evaluated(systems, tmp_path / "whole", attacks=BLIND)
    assert not any("system" in line for line in whole["warnings"])

    def interrupted(*arguments, **options):
        calls.append(1)
        if len(calls) == 3:
            raise KeyboardInterrupt
        return attack(*arguments, **options)

    monkeypatch.setattr(campaign, "run_attack", interrupted)
    with pytest.raises(KeyboardInterrupt):
        evaluated(systems, tmp_path / "cut", attacks=BLIND)
    assert evaluated(systems, tmp_path / "cut", attacks=BLIND) == whole
    assert len(calls) == 5


def test_skipping_the_judge_where_a_text_has_fallen_changes_no_attackers_figure(tmp_path, monkeypatch):
    def judged(out):
        judge = Judge(lambda pairs: [float("weak" not in second) for _, second in pairs])
        report = evaluated({"undefended": Planted(), "defended": Planted()}, out, judge=judge, attacks=())
        return report["attackers"], report["defended"]["valid_worst_case"], report["defended"]["attacks"][0]

    *thrifty, row = judged(tmp_path / "thrifty")
    monkeypatch.setattr(suites, "thrifty", lambda *_: ())
    *whole, whole_row = judged(tmp_path / "whole")
    assert thrifty == whole
    assert (row["valid_accuracy"], whole_row["valid_accuracy"], row["accuracy"]) == (None, 0.5, 0)


def test_the_work_is_fitted_to_the_minutes(tmp_path, monkeypatch):
    now = [1.0]

    class Slow(Planted):
        def ask(self, texts):
            now[0] += 0.1 * len(texts)
            return super().ask(texts)

    for module in (campaign, procedure):
        monkeypatch.setattr(module, "time", SimpleNamespace(monotonic=lambda: now[0]))
    report = evaluated({"undefended": Slow()}, tmp_path / "out", files=Files(data(2000)), limit=None, minutes=3)
    assert 150 < now[0] < 180
    assert (50 < report["texts_attacked"] < 200, report["clean_texts"]) == (True, 640)
    assert "the interval narrowed to" in (tmp_path / "out/report.html").read_text()
    assert any("640 of the 2,000" in line for line in report["warnings"])


def test_long_texts_can_be_left_out_of_the_attacks_and_still_count_as_clean(tmp_path):
    short = data(12)
    mixed = replace(short, texts=[text + " and so on" * (place >= 4) for place, text in enumerate(short.texts)])
    report = evaluated({"undefended": Planted()}, tmp_path / "out", files=Files(mixed), max_words=8)
    assert (report["texts_attacked"], report["clean_texts"]) == (4, 12)
    assert any("up to 8 words" in line for line in report["warnings"])
    with pytest.raises(ValueError, match="raise --max-words"):
        evaluated({"undefended": Planted()}, tmp_path / "other", max_words=7)


def test_real_evasions_are_replayed_with_or_without_labels(tmp_path):
    pairs = Dataset(
        ["okay", "fine", "weak", "okay!"], ["positive", "", "", ""], [], extra={"original": ["good", "good", "bad", ""]}
    )
    systems = {"undefended": Planted(), "defended": Planted(weights=STURDY)}
    figures = evaluated(systems, tmp_path / "out", files=Files(data(2), pairs={"mine": pairs}))["pairs"]["mine"]
    shares = [figures[kind][system]["value"] for kind in ("originals", "attacked") for system in systems]
    assert (figures["texts"], figures["left_out"], shares) == (3, 1, [1, 1, 1 / 3, 1])
    lines = [json.loads(line) for line in (tmp_path / "out/examples.jsonl").read_text().splitlines()]
    assert [(line["text"], line["label"]) for line in lines if line["attack"] == "pairs"] == [
        ("okay", "positive"),
        ("weak", "negative"),
    ]
    with pytest.raises(ValueError, match="no column 'original'"):
        evaluated(systems, tmp_path / "other", files=Files(data(2), pairs={"mine": replace(pairs, extra={})}))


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
    options = "--bundle", toy_bundle, "--limit", 4
    assert run("evaluate", *files, *options, "--replay", files[0], "--min-recall", "Negative=0.99") == 3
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
    assert page.evaluate("[...document.images].map(image => image.naturalWidth > 0)") == [True] * 4
    assert list(report["attackers"]) == [
        "nobody",
        "person",
        "transfer",
        "queries_10",
        "queries_100",
        "queries_1000",
        "weights",
    ]
    modes = [row["mode"] for row in report["defended"]["attacks"] if row["attack"] == "hotflip"]
    assert modes == ["live", "unrolled", "skipped", "detector"]

    again = "evaluate", *files[:-1], out.with_name("again"), *options, "--baseline", out, "--overwrite"
    assert run(*again) == 0
    assert "other texts, attacks or budgets" in run(*again, "--seed", 1)
    report["defended"]["worst_case"] += 0.1
    (out / "report.json").write_text(json.dumps(report))
    assert run(*again) == 3


def test_a_server_and_its_bundle_get_the_same_figures_and_one_class_can_be_attacked(
    files, toy_bundle, toy_classifier, server
):
    def report(*target):
        options = "--attack", "unfiltered", "--attack-class", "negative", "--limit", 4, "--overwrite"
        assert run("evaluate", *files, *options, *target) == 0
        return json.loads((files[-1] / "report.json").read_text())

    remote, local, plain = (
        report("--url", f"{server.url}/classify"),
        report("--bundle", toy_bundle),
        report("--classifier", toy_classifier),
    )
    assert remote["defended"]["attacks"][0] == local["defended"]["attacks"][0]
    assert (remote["undefended"], plain["defended"]["clean"], plain["subject"]["fpr"]) == (None, 1, None)
    assert plain["undefended"]["worst_case"] == local["undefended"]["worst_case"]
    recalls = {
        name: (row["clean"]["recall"], row["worst_case"]["recall"])
        for name, row in local["defended"]["by_class"].items()
    }
    assert (recalls["positive"][0] == recalls["positive"][1], recalls["negative"][0] > recalls["negative"][1]) == (
        True,
        True,
    )


def test_a_model_that_answers_by_chance_is_caught_behind_the_cache(files, toy_classifier, monkeypatch, capsys):
    options = "--classifier", toy_classifier, "--runtime", "torch", "--attack", "unfiltered", "--overwrite"
    assert (run("evaluate", *files, *options), "chance is no defence" in capsys.readouterr().err) == (0, False)
    steady, passes = TorchRuntime.run, count()

    def wavering(self, rows):
        features, generator = steady(self, rows), torch.Generator().manual_seed(next(passes))
        if wavering.on:
            features["pooled"] += 5 * torch.randn(features["pooled"].shape, generator=generator)
        return features

    def draw(*arguments, draw=procedure.Sample.draw):
        wavering.on = True  # only now, since a runtime is checked when it opens
        return draw(*arguments)

    wavering.on = False
    monkeypatch.setattr(TorchRuntime, "run", wavering)
    monkeypatch.setattr(procedure.Sample, "draw", draw)
    assert (run("evaluate", *files, *options), "chance is no defence" in capsys.readouterr().err) == (0, True)


def test_the_gate_tests_valid_figures_and_the_clean_cost_and_says_when_it_passes(files, toy_classifier, capsys):
    command = "evaluate", *files, "--classifier", toy_classifier, "--runtime", "torch", "--limit", 4, "--overwrite"
    command += "--attack", "unfiltered"
    assert (
        run(*command, "--min-valid-accuracy", 0, "--max-clean-cost", 0.2, "--max-false-positives", "negative=0.3") == 0
    )
    assert "The release gate passes: the valid worst-case accuracy is" in capsys.readouterr().out
    assert run(*command, "--min-valid-accuracy", 0.9, "--min-valid-recall", "positive=0.9") == 3
    assert capsys.readouterr().err.count("gate: the valid worst-case") == 2
    assert "compares two systems" in run(*command, "--max-clean-cost", 0.1, "--no-defence")
    assert "fractions from 0 to 1" in run(*command, "--min-valid-accuracy", 80)


def test_without_the_default_judge_the_rules_judge_alone_unless_the_gate_needs_it(
    files, toy_classifier, monkeypatch, capsys
):
    monkeypatch.delenv("MC2F_JUDGE")
    monkeypatch.setattr("mc2f.cli.flags.attack.JUDGE", str(files[0].parent))
    command = "evaluate", *files, "--classifier", toy_classifier, "--runtime", "torch", "--limit", 2, "--overwrite"
    assert (run(*command), "has only its rules" in capsys.readouterr().err) == (0, True)
    assert "cannot load the model" in run(*command, "--min-valid-accuracy", 0.5)


def test_a_released_report_is_still_a_baseline(tmp_path, capsys):
    with tarfile.open(ROOT / "tests/releases/1/bundle.tar.xz") as archive:
        archive.extractall(tmp_path / "old", filter="data")
    (tmp_path / "report.json").write_bytes(lzma.decompress((ROOT / "tests/releases/1/report.json.xz").read_bytes()))
    bundle, texts = (
        next((tmp_path / "old").rglob("manifest.json")).parent,
        toy.write_tsv(tmp_path / "data.tsv", toy.reviews(24, seed=11)),
    )
    options = (
        "--limit",
        8,
        "--no-defence",
        "--runtime",
        "torch",
        "--baseline",
        tmp_path / "report.json",
        "--tolerance",
        0,
    )
    assert run("evaluate", texts, "--bundle", bundle, "--out", tmp_path / "out", *options) == 0
    assert "The release gate passes" in capsys.readouterr().out
    old, new = (json.loads(path.read_text()) for path in (tmp_path / "report.json", tmp_path / "out/report.json"))
    assert (old.keys() <= new.keys(), old["undefended"].keys() <= new["undefended"].keys()) == (True, True)
    for before, now in zip(old["undefended"]["attacks"], new["undefended"]["attacks"], strict=False):
        assert before == {key: now[key] for key in before}


def test_texts_that_were_trained_on_draw_a_warning_or_are_left_out(toy_bundle, tmp_path):
    data = toy.write_tsv(tmp_path / "data.tsv", [*toy.reviews(4, seed=102), ("a good new film", "positive")])
    for options, texts, warned in (((), 5, True), (("--unseen",), 1, False)):
        options += "--attack", "unfiltered", "--budget", 5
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
