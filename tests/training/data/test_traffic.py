import json

import pytest

from mc2f import UserError
from mc2f.models.options import Terms
from mc2f.models.reader import Reader
from mc2f.tables import TableOptions
from mc2f.training.data.corrections import latest, read_reviews, texts_served_with
from mc2f.training.data.traffic import Traffic, read_traffic, split_traffic
from tests import toy


def write(path, *records):
    path.write_text("".join(f"{json.dumps(record)}\n" for record in records))
    return path


def record(text, *kept, model="spam"):
    reasons = ["obfuscation"] * ("flagged" in kept)
    return {"text": text, "label": None, "reading": f"{text}!", "reasons": reasons, "kept": kept, "model_name": model}


def test_only_the_random_sample_of_an_audit_file_is_traffic(tmp_path, capsys):
    records = record("one", "sampled"), record("two", "flagged"), record("three", "flagged", "sampled")
    audit = write(tmp_path / "audit.jsonl", *records, record("four", "protected"))
    table = write(tmp_path / "more.jsonl", {"text": "five", "kept": "yes", "model_name": "a phone"})
    assert read_traffic([audit, table], TableOptions()).texts == ["five", "one", "three"]
    assert "only the 2 that were sampled" in capsys.readouterr().err
    with pytest.raises(UserError, match="no random sample"):
        read_traffic([write(audit, records[1])], TableOptions())


def test_several_models_need_a_choice(tmp_path):
    audit = write(tmp_path / "audit.jsonl", record("one", "sampled"), record("two", "sampled", model="abuse"))
    assert read_traffic([audit], TableOptions(), "abuse").texts == ["two"]
    for name in (None, "news"):
        with pytest.raises(UserError, match="'abuse', 'spam'; choose one of those with --model-name"):
            read_traffic([audit], TableOptions(), name)


def test_a_released_audit_file_is_read_with_a_warning_and_only_for_want_of_better(tmp_path, capsys):
    old = write(tmp_path / "old.jsonl", {"text": "one", "label": None, "reasons": ["low_likelihood"], "p_value": 0.01})
    assert read_traffic([old], TableOptions()).texts == ["one"]
    assert "holds only flagged texts" in capsys.readouterr().err
    assert read_traffic([old, write(tmp_path / "new.jsonl", record("two", "sampled"))], TableOptions()).texts == ["two"]


def test_the_latest_review_of_a_text_wins_and_a_class_may_have_any_name(tmp_path):
    rows = [("Win now", "ham", "2026-02"), ("win now", "spam", "2026-01"), ("hello", "none", "2026-03")]
    path = write(tmp_path / "a.reviewed.jsonl", *({"text": a, "label": b, "reviewed": c} for a, b, c in rows))
    assert [each.labels for each in latest(read_reviews([path], None, multi_label=False))] == [("ham",), ("none",)]
    write(path, {"text": "one", "label": [], "reviewed": "1"}, {"text": "two", "label": ["a, b", "c"], "reviewed": "2"})
    assert [each.labels for each in read_reviews([path], None, multi_label=True)] == [(), ("a, b", "c")]


@pytest.mark.parametrize("name", ["audit.reviewed.jsonl", "audit.org%2Fspam.v2.reviewed.jsonl"])
def test_a_review_finds_its_own_models_sample_in_both_halves_of_the_audit_file(name, tmp_path):
    write(tmp_path / "audit.jsonl", record("new", "sampled", model="org/spam.v2"), record("other", "sampled"))
    write(tmp_path / "audit.1.jsonl", record("old", "sampled", model="org/spam.v2"))
    path = write(tmp_path / name, {"text": "a", "label": "ham", "reviewed": "1", "model_name": "org/spam.v2"})
    assert texts_served_with([path], read_reviews([path], None, multi_label=False)) == ["old", "new"]


def test_a_campaign_in_the_traffic_does_not_use_up_the_flags():
    clean = list(dict.fromkeys(text for text, _ in toy.reviews(600)))
    attacks = [f"{text} terr\u200bible" for text in clean[:200]] + [f"{text} casino" for text in clean[:50]]
    reader = Reader(terms=Terms(watch=frozenset({"casino"})))
    fitted, held_out = split_traffic(Traffic(clean * 2 + attacks), reader, fpr=0.05, rarest=0.05, seed=0)
    kept = fitted + held_out
    assert len(kept) == len(set(kept))
    assert set(clean) <= set(kept)
    assert len(kept) - len(clean) <= 0.01 * len(kept)
    assert not any("casino" in text for text in kept)
