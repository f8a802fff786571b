"""`mc2f evaluate` on traffic. The toy misses a disguised "awful" without the defence, and catches it with."""

import json
import stat

import pytest

from mc2f import Defender
from tests import audits, toy
from tests.running import run, serving

pytestmark = pytest.mark.slow

PLAIN = [f"the {word} was {verdict}" for word in toy.NEUTRAL[10:20] for verdict in ("awful", "lovely")]
DISGUISED = [f"the {word} was a w f u l" for word in toy.NEUTRAL[10:18]]


@pytest.fixture(scope="module")
def classifier(toy_heads):
    return toy_heads("one-logit")


@pytest.fixture(scope="module")
def turned(classifier):
    bare, defended = (Defender.from_classifier(classifier, runtime="torch", defence=on) for on in (False, True))
    verdicts = zip(DISGUISED, bare.classify(DISGUISED), defended.classify(DISGUISED), strict=True)
    texts = [text for text, before, after in verdicts if after.labels and not before.labels]
    assert len(texts) >= 5
    return texts


@pytest.fixture
def report(classifier, tmp_path):
    def evaluated(*arguments):
        source = () if "--url" in arguments else ("--classifier", classifier, "--runtime", "torch")
        assert run("evaluate", *arguments, *source, "--out", tmp_path / "out", "--overwrite") == 0
        return json.loads((tmp_path / "out/report.json").read_text())

    return evaluated


def record(text, kept, **fields):
    return audits.record(text, None, classes=["negative"], task="one-logit", probs=[0.1], kept=kept, **fields)


def test_traffic_without_labels_shows_what_changes_here_and_on_a_server_in_shadow(report, turned, classifier, tmp_path):
    data = tmp_path / "posts.txt"
    data.write_text("\n".join([*PLAIN, *turned]))
    local, texts = report(data), len(PLAIN) + len(turned)
    assert (local["texts"], local["verdict"], local["verdict_reason"]) == (texts, "cannot_tell", "no_answers")
    assert [local[key]["count"] for key in ("gained", "lost", "held")] == [len(turned), 0, 0]
    rates = [local[system]["negative"] for system in ("undefended", "defended")]
    assert [each["value"] * texts for each in rates] == pytest.approx([10, 10 + len(turned)])
    assert [each["by_threshold"]["0.5"] for each in rates] == [each["value"] for each in rates]
    assert min(local["cpu_ms_a_text"].values()) > 0
    assert {line["text"] for line in audits.lines(tmp_path / "out/examples.jsonl")} == set(turned)
    assert stat.S_IMODE((tmp_path / "out").stat().st_mode) == 0o700
    with serving("--classifier", classifier, "--runtime", "torch", "--on-flag", "observe") as server:
        remote = report(data, "--url", server.url)
    assert (remote["gained"], remote["lost"], remote["cpu_ms_a_text"]) == (local["gained"], local["lost"], None)


def test_an_audit_files_rates_rest_on_its_sample_and_its_answers_decide(report, turned, tmp_path):
    records = [record(text, ["sampled"], reasons=[]) for text in PLAIN]
    records += [record("<script>alert(1)</script> a lovely film", ["flagged", "sampled"], reasons=["wave"])]
    audit = audits.write(tmp_path / "audit.jsonl", *records, *(record(text, ["disagreed"]) for text in turned))
    found = report(audit, "--on-flag", "observe")
    assert (found["texts"], found["gained"]["count"], found["held"]["count"]) == (21, 0, 1)
    assert (found["changed_texts"], found["unanswered_changes"]) == (len(turned) + 1, len(turned))
    page = (tmp_path / "out/report.html").read_text()
    assert ("&lt;script&gt;" in page, "<script>" in page) == (True, False)

    def verdict(labels, count):
        answers = ({"text": text, "label": labels, "reviewed": "2026", "model_name": "mail"} for text in turned[:count])
        audits.write(tmp_path / "audit.reviewed.jsonl", *answers)
        found = report(audit)
        return found["verdict"], found["answers"]["mended"], found["answers"]["broken"]

    assert verdict(["negative"], 5) == ("better", 5, 0)
    assert verdict([], 5) == ("worse", 0, 5)
    assert verdict(["negative"], 4) == ("cannot_tell", 4, 0)


def test_mistakes_with_traffic_are_refused(classifier, report, tmp_path):
    posts, table = tmp_path / "posts.txt", tmp_path / "posts.csv"
    posts.write_text("\n".join(PLAIN))
    table.write_text("text,board,client\n" + "".join(f"{text},b{n % 2},c{n % 3}\n" for n, text in enumerate(PLAIN)))
    audit = audits.write(tmp_path / "audit.jsonl", audits.record("a text"))
    options = "--classifier", classifier, "--runtime", "torch", "--out", tmp_path / "out"
    assert "--label-column" in run("evaluate", posts, *options, "--min-accuracy", 0.5)
    assert "gates need labels" in run("evaluate", audit, *options, "--min-accuracy", 0.5)
    assert "drop --no-defence" in run("evaluate", posts, *options, "--no-defence")
    assert "has the classes ham, spam" in run("evaluate", audit, *options)
    assert "--no-labels" in run("evaluate", table, *options)
    assert not (tmp_path / "out").exists()
    assert report(table, "--no-labels")["texts"] == len(PLAIN)
