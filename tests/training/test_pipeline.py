import json
import subprocess

import pytest

from mc2f import Defender
from mc2f.common import checkpoints
from mc2f.models.classifier.pretrained import load_classifier
from mc2f.models.reader.normalisation import identity
from mc2f.training.hardening.finetuning import FineTune
from mc2f.training.hardening.recipe_names import RECIPES
from mc2f.training.hardening.swap.swap_recipe import SwapRecipe
from tests import toy
from tests.rates import assert_flags_its_share
from tests.running import MC2F, run, serving

pytestmark = pytest.mark.slow

QUICK = ("--flow-steps", 3, "--pair-count", 0, "--runtime", "torch", "--epochs", 1)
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
    assert "a character n-gram model, to compare: accuracy 9" in done.stdout or "compare: accuracy 100" in done.stdout
    assert "  plain: clean " in done.stdout
    assert "text from 'text', labels from 'label'" in done.stderr
    assert manifest(tmp_path / "three")["training"]["recipe"] == "swap"
    with serving(tmp_path / "three") as server:
        items = server.classify(["this film is awful", "the camera movie a", "a lovely story"]).json()["data"]
    assert [item["label"] for item in items] == ["negative", "neutral", "positive"]


def test_without_a_defence_nothing_is_fitted_and_the_weights_are_the_same(data, tmp_path):
    command = "train", data, "--encoder", toy.save_model(tmp_path / "model"), "--recipe", "finetune", *QUICK
    choices = "--protect", "negative", "--label-rate", "negative=0.2"
    assert run(*command, "--out", tmp_path / "whole") == 0
    assert run(*command, "--out", tmp_path / "plain", "--no-defence", *choices) == 0
    plain = manifest(tmp_path / "plain")
    assert plain["classifier"] == manifest(tmp_path / "whole")["classifier"]
    assert (plain["calibration"], plain["protect"], list(plain["thresholds"])) == (None, ["negative"], ["negative"])
    (verdict,) = Defender.load(tmp_path / "plain", runtime="torch").classify(["an awful f1lm"])
    assert (verdict.reading, verdict.detection.p_value) == ("an awful film", None)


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
    pairs = tmp_path / "pairs.jsonl"
    options = "--classifier", toy_classifier, "--recipe", recipe, "--export-pairs", pairs
    assert run("train", data, "--out", tmp_path / "out", *options, *PAPER) == 0
    assert manifest(tmp_path / "out")["classifier"]["fingerprint"] != manifest(toy_bundle)["classifier"]["fingerprint"]
    made = [json.loads(line) for line in pairs.read_text().splitlines()]
    assert bool(made) == (recipe in {"ada", "gat-freelb++"})
    assert all(row["text"] != row["original"] for row in made)


def test_an_interrupted_run_resumes_to_the_same_bundle(data, tmp_path, monkeypatch):
    command = "train", data, "--encoder", toy.save_model(tmp_path / "model"), *PAPER
    assert run(*command, "--out", tmp_path / "whole") == 0
    losses, calls = FineTune.losses, []

    def counted(self, *arguments):
        calls.append(1)
        if len(calls) == 6:
            raise KeyboardInterrupt
        return losses(self, *arguments)

    monkeypatch.setattr(checkpoints, "SECONDS_BETWEEN_SAVES", 0)
    monkeypatch.setattr(FineTune, "losses", counted)
    assert run(*command, "--out", tmp_path / "cut") != 0
    assert not (tmp_path / "cut").exists()
    assert "other data or settings" in run(*command, "--out", tmp_path / "cut", "--seed", 1)
    assert list((tmp_path / "cut.partial").rglob("Training the classifier"))
    assert run(*command, "--out", tmp_path / "cut") == 0
    assert manifest(tmp_path / "cut")["fingerprint"] == manifest(tmp_path / "whole")["fingerprint"]
    assert not (tmp_path / "cut.partial").exists()


def test_hardening_that_does_harm_is_dropped(data, toy_classifier, tmp_path, capsys, monkeypatch):
    def mislearn(self, classifier, batch):
        yield classifier.task.loss(classifier(*batch.clean), 1 - batch.targets)

    monkeypatch.setattr(SwapRecipe, "losses", mislearn)
    options = "--classifier", toy_classifier, *QUICK, "--epochs", 20, "--learning-rate", 0.1
    assert run("train", data, "--out", tmp_path / "out", *options) == 0
    said = capsys.readouterr().out
    assert "Kept the plain classifier" in said
    assert "points of clean accuracy, over --max-clean-loss 1" in said
    plain = load_classifier(str(toy_classifier)).classifier
    assert manifest(tmp_path / "out")["classifier"]["fingerprint"] == plain.fingerprint()


def test_mistakes_get_their_cause_and_cure(data, toy_classifier, tmp_path, capsys):
    def refusal(*options):
        return run("train", data, "--out", tmp_path / "out", "--preset", "paper", *options)

    assert "choose from swap," in refusal("--classifier", toy_classifier, "--recipe", "swop")
    assert "no class 'spam'" in refusal("--classifier", toy_classifier, "--label-rate", "spam=0.1")
    assert "look like 'positive'" in refusal(
        "--classifier", toy_classifier, "--label-map", "negative=positive,positive=negative"
    )
    assert "never trained on with --calibration" in capsys.readouterr().err
    assert "with its default recipe" in refusal("--classifier", toy_classifier, "--max-clean-loss", 2)
    assert "name one model" in refusal()
    assert "raise --fpr" in refusal("--classifier", toy_classifier, "--fpr", 0.001)
    assert "between 0 and 1" in refusal("--classifier", toy_classifier, "--fpr", 5)
    data.write_text(f"{data.read_text()}Total\t200\n")
    assert "'200' has one text" in refusal("--encoder", toy_classifier)
    assert not list(tmp_path.glob("out*"))


def test_calibrating_sets_the_rate_on_the_new_traffic(toy_bundle, tmp_path):
    texts = [f"{text} zq" for text, _ in toy.reviews(1600, seed=9)]
    (tmp_path / "traffic.txt").write_text("\n".join(texts[:800]))
    assert run("calibrate", toy_bundle, tmp_path / "traffic.txt", "--fpr", 0.2, "--out", tmp_path / "new") == 0
    verdicts = Defender.load(tmp_path / "new").classify(texts[800:])
    assert_flags_its_share(verdicts, 0.2, 800)


def write_comments(path, count, seed):
    """With a column for each label, or as JSON Lines with a column of lists."""
    rows = toy.comments(count, seed)
    lines = [json.dumps({"text": text, "labels": labels}) for text, labels in rows]
    if path.suffix == ".csv":
        marks = ([text, *(str(int(name in labels)) for name in toy.LABELS)] for text, labels in rows)
        lines = list(map(",".join, [["text", *toy.LABELS], *marks]))
    path.write_text("\n".join(lines))
    return path


def share_right(bundle, names):
    texts, truth = zip(*toy.comments(200, seed=8), strict=True)
    verdicts = Defender.load(bundle, runtime="torch").classify(texts)
    return sum(set(each.labels) == set(true) & set(names) for each, true in zip(verdicts, truth, strict=True)) / 200


@pytest.mark.parametrize("recipe", RECIPES)
def test_every_recipe_trains_a_multi_label_head(recipe, toy_heads, tmp_path, capsys):
    data, pairs = write_comments(tmp_path / "data.jsonl", 160, 1), tmp_path / "pairs.jsonl"
    options = "--classifier", toy_heads("multi-label"), "--recipe", recipe, "--export-partners", pairs
    assert run("train", data, "--out", tmp_path / "out", *options, *PAPER) == 0
    assert "'negative': recall" in capsys.readouterr().out
    assert share_right(tmp_path / "out", toy.LABELS) > 0.9
    assert all(json.loads(line)["labels"] for line in pairs.read_text().splitlines())


@pytest.mark.parametrize(("task", "columns"), [("multi-label", toy.LABELS), ("one-logit", toy.LABELS[:1])])
def test_a_new_head_learns_columns_of_yes_and_no(task, columns, tmp_path):
    options = [word for column in columns for word in ("--label-column", column)]
    options += ["--encoder", toy.save_model(tmp_path / "model"), "--learning-rate", "5e-3", "--recipe", "finetune"]
    options += ["--task", task] if task == "one-logit" else []
    data = write_comments(tmp_path / "data.csv", 800, 1)
    assert run("train", data, "--out", tmp_path / "out", *options, *PAPER, "--epochs", 8) == 0
    assert (manifest(tmp_path / "out")["task"], manifest(tmp_path / "out")["labels"]) == (task, list(columns))
    assert share_right(tmp_path / "out", columns) > 0.9


def test_a_multi_label_bundle_is_trained_evaluated_and_rescored(toy_heads, tmp_path):
    data, test = write_comments(tmp_path / "data.csv", 400, 1), write_comments(tmp_path / "test.csv", 60, 2)
    columns, bundle = ("--label-column", "negative", "--label-column", "positive"), tmp_path / "bundle"
    swaps = toy.write_tsv(tmp_path / "swaps.tsv", [(word, " ".join(near)) for word, near in toy.SWAPS.items()])
    options = "--classifier", toy_heads("multi-label"), "--recipe", "finetune", "--label-rate", "negative=0.5"
    assert run("train", data, *columns, *options, "--synonyms", swaps, "--out", bundle, *QUICK, "--pair-count", 30) == 0
    assert set(manifest(bundle)["thresholds"]) == {"negative"}
    assert "suspect_wording" in manifest(bundle)["calibration"]["signals"]

    model = "--bundle", bundle, "--runtime", "torch", "--threshold", "negative=0.5"
    attack = "--attack", "unfiltered", "--synonyms", swaps, "--limit", 10, "--budget", 60
    assert (
        run(
            "evaluate",
            test,
            *columns,
            *model,
            *attack,
            "--sentence-encoder",
            toy_heads("multi-label"),
            "--out",
            tmp_path / "report",
        )
        == 0
    )
    undefended = json.loads((tmp_path / "report/report.json").read_text())["undefended"]
    assert undefended["worst_case"] < 0.8 < undefended["clean"]

    assert run("rescore", test, *model, "--out", tmp_path / "scored.jsonl") == 0
    rows = [json.loads(line) for line in (tmp_path / "scored.jsonl").read_text().splitlines()]
    defender = Defender.load(bundle, runtime="torch", thresholds={"negative": 0.5})
    expected = [verdict.label for verdict in defender.classify(row["text"] for row in rows)]
    assert [row["predicted_label"] for row in rows] == expected
    assert set(expected) == {None, *toy.LABELS}


def test_label_sets_that_do_not_fit_the_head_are_refused(toy_heads, tmp_path):
    data = write_comments(tmp_path / "data.csv", 200, 1)

    def refusal(*options):
        return run("train", data, "--out", tmp_path / "out", "--preset", "paper", *options)

    head, both = ("--classifier", toy_heads("multi-label")), ("--label-column", 2, "--label-column", 3)
    assert "no training text has the label 'positive'" in refusal(*head, "--label-column", 2, "--recipe", "fgm")
    assert "has one label" in refusal("--classifier", toy_heads("one-logit"), *both)
    assert "has one label" in refusal("--encoder", toy_heads("one-logit"), *both, "--task", "one-logit")
    data.write_text(data.read_text().translate(str.maketrans("01", "10")))
    assert "chance is 0.5" in refusal(*head, *both)


def test_train_takes_a_review_file_beside_a_table_with_other_columns(toy_classifier, tmp_path, capsys):
    rows = toy.reviews(300, seed=1)
    (tmp_path / "data.csv").write_text("body,mood\n" + "".join(f"{text},{label}\n" for text, label in rows))
    records = [
        {"text": text, "label": "positive", "served_label": label, "reviewed": "2026"} for text, label in rows[:8]
    ]
    (tmp_path / "audit.reviewed.jsonl").write_text("\n".join(map(json.dumps, records)))
    files = tmp_path / "data.csv", tmp_path / "audit.reviewed.jsonl", "--text-column", "body", "--label-column", "mood"
    assert (
        run("train", *files, "--classifier", toy_classifier, "--recipe", "fgm", "--out", tmp_path / "out", *PAPER) == 0
    )
    said = capsys.readouterr()
    assert "8 corrections are trained on and never held out; they overrule 4 older labels" in said.err
    assert "of the 8 corrections come out right" in said.out
    trained = Defender.load(tmp_path / "out", runtime="torch").bundle.defence.trained
    assert {identity(text) for text, _ in rows[:8]} <= set(trained.tolist())
