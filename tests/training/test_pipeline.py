import json
import subprocess

import pytest

from mc2f import Defender
from mc2f.common import checkpoints
from mc2f.models.text.normalisation import identity
from mc2f.training.data.splits import Example, make_splits
from mc2f.training.hardening import recipes
from tests import toy
from tests.running import MC2F, run, serving

QUICK = ("--flow-steps", 3, "--counterparts", 0, "--runtime", "torch", "--epochs", 1)
PAPER = (*QUICK, "--preset", "paper")


@pytest.fixture
def data(tmp_path):
    return toy.write_tsv(tmp_path / "reviews.tsv", toy.reviews(200, seed=1))


def manifest(bundle):
    return json.loads((bundle / "manifest.json").read_text())


def test_a_file_becomes_a_bundle_that_a_real_server_answers_with(tmp_path):
    rows = [
        *toy.reviews(500, seed=1),
        *(
            (f"the {a} {b} {c}", "neutral")
            for a in toy.NEUTRAL[10:]
            for b in toy.NEUTRAL[10:15]
            for c in toy.NEUTRAL[:2]
        ),
    ]
    options = [
        "--encoder",
        toy.save_model(tmp_path / "model"),
        "--learning-rate",
        "5e-3",
        "--epochs",
        "8",
        "--flow-steps",
        "10",
    ]
    command = [
        *MC2F,
        "train",
        toy.write_tsv(tmp_path / "data.tsv", rows),
        "--out",
        tmp_path / "three",
        "--counterparts",
        "30",
        *options,
    ]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert "accuracy: " in done.stdout
    assert "text from 'text', labels from 'label'" in done.stderr
    assert manifest(tmp_path / "three")["training"]["recipe"] == "swap"
    with serving(tmp_path / "three") as server:
        items = server.classify(["this film is awful", "the camera movie a", "a lovely story"]).json()["data"]
    assert [item["label"] for item in items] == ["negative", "neutral", "positive"]


@pytest.mark.parametrize("family", toy.FAMILIES)
def test_every_family_trains_and_loads_again(family, data, tmp_path):
    assert (
        run("train", data, "--encoder", toy.save_model(tmp_path / "model", family), "--out", tmp_path / "out", *PAPER)
        == 0
    )
    stored = manifest(tmp_path / "out")
    assert (stored["calibration"]["signals"], "lexicon" in stored["stages"]) == (["low_likelihood"], False)


@pytest.mark.parametrize("recipe", ["fgm", "freelb", "ada", "gat-freelb++", "subspace"])
def test_recipes_change_an_existing_classifier(recipe, data, toy_classifier, toy_bundle, tmp_path):
    partners = tmp_path / "partners.jsonl"
    options = "--classifier", toy_classifier, "--recipe", recipe, "--export-partners", partners
    assert run("train", data, "--out", tmp_path / "out", *options, *PAPER) == 0
    assert manifest(tmp_path / "out")["classifier"]["fingerprint"] != manifest(toy_bundle)["classifier"]["fingerprint"]
    made = [json.loads(line) for line in partners.read_text().splitlines()]
    assert bool(made) == (recipe in {"ada", "gat-freelb++"})
    assert all(row["text"] != row["original"] for row in made)


def test_an_interrupted_run_resumes_to_the_same_bundle(data, tmp_path, monkeypatch):
    command = "train", data, "--encoder", toy.save_model(tmp_path / "model"), *PAPER
    assert run(*command, "--out", tmp_path / "whole") == 0
    losses, calls = recipes.FineTune.losses, []

    def counted(self, *arguments):
        calls.append(1)
        if len(calls) == 6:
            raise KeyboardInterrupt
        return losses(self, *arguments)

    monkeypatch.setattr(checkpoints, "SECONDS_BETWEEN_SAVES", 0)
    monkeypatch.setattr(recipes.FineTune, "losses", counted)
    assert run(*command, "--out", tmp_path / "cut") != 0
    assert not (tmp_path / "cut").exists()
    assert "other data or settings" in run(*command, "--out", tmp_path / "cut", "--seed", 1)
    assert list((tmp_path / "cut.partial").rglob("Training the classifier"))
    assert run(*command, "--out", tmp_path / "cut") == 0
    assert manifest(tmp_path / "cut")["fingerprint"] == manifest(tmp_path / "whole")["fingerprint"]
    assert not (tmp_path / "cut.partial").exists()


def test_mistakes_get_their_cause_and_cure(data, toy_classifier, tmp_path, capsys):
    def refusal(*options):
        return run("train", data, "--out", tmp_path / "out", "--preset", "paper", *options)

    multi = toy.save_model(tmp_path / "multi", problem_type="multi_label_classification")
    assert "multi-label" in refusal("--classifier", multi)
    assert "look like 'positive'" in refusal(
        "--classifier", toy_classifier, "--label-map", "negative=positive,positive=negative"
    )
    assert "never trained on with --calibration" in capsys.readouterr().err
    assert "name one model" in refusal()
    assert "raise --fpr" in refusal("--classifier", toy_classifier, "--fpr", 0.001)
    assert "between 0 and 1" in refusal("--classifier", toy_classifier, "--fpr", 5)
    data.write_text(f"{data.read_text()}Total\t200\n")
    assert "'200' has one text" in refusal("--encoder", toy_classifier)
    assert not list(tmp_path.glob("out*"))


def test_splits_are_disjoint_and_stratified_whatever_the_repeats():
    examples = [Example(f"text {number}", int(number % 10 == 0)) for number in range(1000)]
    splits = make_splits(
        examples + [Example(f" {text.upper()}", label) for text, label in examples], None, None, fpr=0.05, seed=0
    )
    texts = [*splits.calibration, *(text for text, _ in splits.training + splits.validation)]
    assert len(texts) == len(set(map(identity, texts))) == 1000
    for part in (splits.training, splits.validation):
        assert sum(label for _, label in part) / len(part) == pytest.approx(0.1, abs=0.011)


def test_calibrating_sets_the_rate_on_the_new_traffic(toy_bundle, tmp_path):
    texts = [f"{text} zq" for text, _ in toy.reviews(1600, seed=9)]
    (tmp_path / "traffic.txt").write_text("\n".join(texts[:800]))
    assert run("calibrate", toy_bundle, tmp_path / "traffic.txt", "--fpr", 0.2, "--out", tmp_path / "new") == 0
    verdicts = Defender.load(tmp_path / "new").classify(texts[800:])
    assert 0.15 < sum(verdict.detection.flagged for verdict in verdicts) / 800 < 0.25


@pytest.mark.cuda
@pytest.mark.parametrize("recipe", ["swap", "gat-fgm", "subspace"])
def test_training_runs_on_cuda(recipe, data, toy_classifier, tmp_path):
    options = "--classifier", toy_classifier, "--recipe", recipe, "--device", "cuda", "--epochs", 1, "--flow-steps", 5
    assert run("train", data, "--out", tmp_path / "out", *options) == 0
    assert Defender.load(tmp_path / "out", device="cpu").classify(["a good film"])[0].label == "positive"
