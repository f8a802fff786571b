import json
import os
import shutil
import subprocess

import pytest

from mc2f.models.bundle.manifest import STAGES
from mc2f.server.rescore import input_rows, scoring
from tests import toy
from tests.running import MC2F, run, started, until
from tests.server.rescore.test_rescore import read_back, saved_chunk, write_csv

TEXTS = [text for text, _ in toy.reviews(60, seed=5)]


class Job:
    """Six chunks of ten rows. It counts the rows that are scored, and can act before a chunk is."""

    def __init__(self, folder, bundle, monkeypatch):
        self.source, self.out = write_csv(folder / "in.csv", enumerate(TEXTS)), folder / "out.csv"
        self.model = "--bundle", bundle
        score_texts = scoring.score_texts

        def watched(defender, texts, **options):
            self.actions.get(self.scored, lambda: None)()
            self.scored += len(texts)
            return score_texts(defender, texts, **options)

        monkeypatch.setattr(input_rows, "CHUNK_ROWS", 10)
        monkeypatch.setattr(scoring, "score_texts", watched)

    def run(self, *options, actions=None):
        self.scored, self.actions = 0, actions or {}
        return run("rescore", self.source, "--out", self.out, *self.model, *options)

    def stop_halfway(self, *options):
        assert self.run(*options, actions={30: interrupt}) != 0

    def labels(self):
        return [row["predicted_label"] for row in read_back(self.out)]


def interrupt():
    raise KeyboardInterrupt


@pytest.fixture
def small(tmp_path, toy_bundle, monkeypatch):
    return Job(tmp_path, toy_bundle, monkeypatch)


@pytest.fixture(scope="module")
def labels(defender):
    return [verdict.label for verdict in defender.classify(TEXTS)]


@pytest.mark.parametrize(("options", "scored"), [((), 30), (("--overwrite",), 60)])
def test_the_same_command_resumes_and_overwrite_starts_afresh(small, labels, options, scored):
    small.stop_halfway()
    assert (small.run(*options), small.scored, small.labels()) == (0, scored, labels)


@pytest.mark.parametrize("keeps_its_date", [False, True])
def test_the_scores_of_a_rewritten_input_never_reach_the_original(small, labels, keeps_its_date, monkeypatch):
    original, status, survey = small.source.read_bytes(), small.source.stat(), input_rows.Inputs.survey

    def put(content):
        small.source.write_bytes(content)
        if keeps_its_date:
            os.utime(small.source, ns=(status.st_atime_ns, status.st_mtime_ns))

    def then_rewrite(*arguments):
        surveyed = survey(*arguments)
        put(write_csv(small.source, enumerate(reversed(TEXTS))).read_bytes())
        return surveyed

    with monkeypatch.context() as patch:
        patch.setattr(input_rows.Inputs, "survey", then_rewrite)
        assert "the input changed" in small.run(actions={50: lambda: put(original)})
    put(original)
    assert labels != labels[::-1]
    assert (small.run(), small.labels()) == (0, labels)


@pytest.mark.parametrize("damage", [lambda _: b"", lambda data: data[:99], lambda data: data.replace(b"posi", b"nega")])
def test_a_damaged_chunk_is_scored_again(small, labels, damage, capsys):
    small.stop_halfway()
    chunk = saved_chunk(small.out, 11)
    chunk.write_bytes(damage(chunk.read_bytes()))
    assert (small.run(), small.scored, small.labels()) == (0, 40, labels)
    assert capsys.readouterr().err.count("is damaged") == 1


@pytest.mark.parametrize("stage", STAGES)
def test_scores_under_two_versions_of_a_stage_are_never_mixed(small, stage, monkeypatch, capsys):
    small.stop_halfway()
    monkeypatch.setitem(STAGES, stage, STAGES[stage] + 1)
    assert (small.run(), small.scored) == (0, 60)
    assert capsys.readouterr().err.count("another version") == 1


def test_no_option_that_changes_verdicts_may_change_on_resuming(small, labels):
    small.stop_halfway("--precision", "fp32", "--threshold", "negative=0.5,positive=0.5")
    same = "--threshold", "positive=0.5,negative=0.5", "--precision", "fp32"
    for other in (
        ("--protect", "negative"),
        ("--harmless", "positive"),
        ("--threshold", "negative=0.4"),
        ("--on-flag", "abstain"),
        ("--language", "de"),
        ("--text-format", "html"),
        ("--full-depth",),
        ("--no-defence",),
        ("--readings",),
    ):
        assert "other options;" in small.run(*same, *other), other
    assert "pass --precision fp32 to resume" in small.run(*same, "--precision", "int8")
    assert (small.run(*same, "--runtime", "torch"), small.scored, small.labels()) == (0, 30, labels)


def test_a_classifier_whose_labels_were_swapped_does_not_resume(small, toy_classifier, tmp_path):
    small.model = "--classifier", shutil.copytree(toy_classifier, tmp_path / "model"), "--runtime", "torch"
    small.stop_halfway()
    original = (config := tmp_path / "model/config.json").read_text()
    config.write_text(json.dumps(json.loads(original) | {"id2label": {0: "positive", 1: "negative"}}))
    assert ("other model;" in small.run(), small.scored, small.out.exists()) == (True, 0, False)
    config.write_text(original)
    assert (small.run(), small.scored) == (0, 30)


def test_what_counts_is_the_terms_and_the_model_and_not_where_they_lie(small, tmp_path):
    (terms := tmp_path / "terms.csv").write_text("term,action\nacme,keep\nfilm,keep\n")
    small.stop_halfway("--terms", terms)
    moved = shutil.copy(terms, tmp_path / "moved.csv")
    terms.write_text("term,action\nacme,keep\nfilm,watch\n")
    assert "other options;" in small.run("--terms", terms)
    small.model = "--bundle", shutil.copytree(small.model[1], tmp_path / "bundle")
    assert (small.run("--terms", moved), small.scored) == (0, 30)


@pytest.mark.slow
@pytest.mark.parametrize("options", [(), ("--overwrite",)])
def test_a_second_job_on_one_output_is_refused_while_the_first_is_starting(small, labels, options):
    command = [*MC2F, "rescore", "-", "--format", "csv", "--out", small.out, *small.model]
    with started(*command, stdin=subprocess.PIPE) as first:
        until(small.out.with_name(".out.csv.mc2f-lock").exists)
        first.stdin.write(b"text\n" + b"good film\n" * 100_000)  # more than a pipe holds, so it is reading by now
        assert "another process is writing" in small.run(*options)
        first.kill()
    assert (small.run(*options), small.labels()) == (0, labels)
