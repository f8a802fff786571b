"""The audit file that the second release's server wrote for two models, rotated once, and its review's answers.

The counts are those that the release itself reported for these files.
"""

from collections import Counter

import pytest

from mc2f import Defender
from mc2f.server.audit import open_audit
from mc2f.server.metrics import Metrics
from mc2f.server.review.session import Review
from mc2f.server.review.worklist import Choice
from mc2f.server.settings import Settings
from mc2f.tables.audit import read_audit
from tests.audits import lines
from tests.running import run


@pytest.fixture
def audit(unpack):
    return unpack("2/audit", "2/bundles") / "audit/audit.jsonl"


def contents(audit):
    return {path.name: path.read_bytes() for path in audit.parent.glob("*.jsonl")}


def test_every_record_and_answer_opens(audit):
    models = read_audit(audit)
    assert [(m.name, m.task, len(m.records), m.counts.total(), len(m.sample)) for m in models] == [
        ("reviews", "single-label", 39, 42, 30),
        ("site/comments", "multi-label", 21, 21, 10),
    ]
    reviews, comments = Review(audit).worklists
    assert (reviews.summary()["answered"], comments.summary()["answered"]) == (12, 4)
    (first,) = reviews.shown(0)["members"]
    assert (first["reading"], first["id"], first["count"]) == ("the story was wonderful", None, 4)

    before, group = reviews.file.path.read_bytes(), reviews.first_open()
    reviews.answer(Choice(group, reviews.shown(group)["version"], ["positive"], [0]))
    assert reviews.file.path.read_bytes().startswith(before)
    assert len(lines(reviews.file.path)) == 13


def test_a_server_with_a_short_expiry_and_a_small_sample_leaves_them_as_they_are(audit):
    before = contents(audit)
    settings = Settings(audit_file=audit, audit_days=1e-9, audit_sample_size=1)
    server = open_audit(settings, Metrics(named=False))
    server._file.compact()
    server.close()
    assert contents(audit) == before


def test_an_id_is_erased_from_the_older_half_and_from_answers_that_name_none(audit):
    before = Counter(line for content in contents(audit).values() for line in content.splitlines())
    assert run("erase", audit, "--id", "post-4") == 0
    gone = before - Counter(line for content in contents(audit).values() for line in content.splitlines())
    assert [b"actor film city house camera bad" in line for line in gone] == [True, True]


@pytest.mark.slow
def test_the_answers_correct_their_bundle(audit, tmp_path, capsys):
    answers = audit.with_name("audit.reviews.reviewed.jsonl")
    as_served = "--protect", "negative", "--runtime", "torch"
    assert run("correct", tmp_path / "defended", answers, "--out", tmp_path / "new", *as_served) == 0
    assert "right: 12 of 12 (before: 11)" in capsys.readouterr().out
    verdicts = Defender.load(tmp_path / "new", runtime="torch").classify([line["text"] for line in lines(answers)])
    assert [verdict.label for verdict in verdicts] == [line["label"] for line in lines(answers)]
