import pytest

from mc2f import UserError
from mc2f.models.options import Terms
from mc2f.models.reader import Reader
from mc2f.tables import TableOptions
from mc2f.training.data.corrections import latest, read_reviews
from mc2f.training.data.traffic import Traffic, read_traffic, split_traffic
from tests import audits, toy
from tests.audits import write


def record(text, *kept, model="spam"):
    return audits.record(text, kept=kept, model_name=model)


def test_only_the_random_sample_of_an_audit_file_is_traffic(tmp_path, capsys):
    records = record("one", "sampled"), record("two", "flagged"), record("three", "flagged", "sampled")
    audit = write(tmp_path / "audit.jsonl", *records, record("four", "protected"))
    table = write(tmp_path / "more.jsonl", {"text": "five", "kept": "yes", "model_name": "a phone"})
    assert read_traffic([audit, table], TableOptions()).texts == ["one", "three", "five"]
    assert "the 2 sampled at random" in capsys.readouterr().err
    with pytest.raises(UserError, match="no random sample"):
        read_traffic([write(audit, records[1])], TableOptions())


def test_several_models_need_a_choice(tmp_path):
    audit = write(tmp_path / "audit.jsonl", record("one", "sampled"), record("two", "sampled", model="abuse"))
    assert read_traffic([audit], TableOptions(), "abuse").texts == ["two"]
    for name in (None, "news"):
        with pytest.raises(UserError, match="'abuse', 'spam'; choose one of those with --model-name"):
            read_traffic([audit], TableOptions(), name)


def test_an_audit_file_of_flagged_texts_alone_sets_no_rate(tmp_path):
    old = write(tmp_path / "old.jsonl", audits.released_record("one", "spam"))
    with pytest.raises(UserError, match="rates set on flagged texts would be wrong"):
        read_traffic([old], TableOptions())
    assert read_traffic([old, write(tmp_path / "new.jsonl", record("two", "sampled"))], TableOptions()).texts == ["two"]


def test_the_latest_review_of_a_text_wins_and_a_class_may_have_any_name(tmp_path):
    rows = [("Win now", "ham", "2026-02"), ("win now", "spam", "2026-01"), ("hello", "none", "2026-03")]
    path = write(tmp_path / "a.reviewed.jsonl", *({"text": a, "label": b, "reviewed": c} for a, b, c in rows))
    assert [each.labels for each in latest(read_reviews([path], None, multi_label=False))] == [("ham",), ("none",)]
    write(path, {"text": "one", "label": [], "reviewed": "1"}, {"text": "two", "label": ["a, b", "c"], "reviewed": "2"})
    assert [each.labels for each in read_reviews([path], None, multi_label=True)] == [(), ("a, b", "c")]


def test_a_campaign_in_the_traffic_does_not_use_up_the_flags():
    clean = list(dict.fromkeys(text for text, _ in toy.reviews(600)))
    attacks = [f"{text} terr\u200bible" for text in clean[:200]] + [f"{text} casino" for text in clean[:50]]
    reader = Reader(terms=Terms(watch=frozenset({"casino"})))
    fitted, held_out, _ = split_traffic(Traffic(clean * 2 + attacks), reader, "text", fpr=0.05, rarest=0.05, seed=0)
    kept = fitted + held_out
    assert len(kept) == len(set(kept))
    assert set(clean) <= set(kept)
    assert len(kept) - len(clean) <= 0.01 * len(kept)
    assert not any("casino" in text for text in kept)


def test_further_texts_of_a_large_file_are_neither_fitted_to_nor_calibrated_on():
    texts = [f"comment number {number}" for number in range(20_000)]
    parts = split_traffic(Traffic(texts), None, "text", fpr=0.05, rarest=0.05, seed=0)
    assert list(map(len, parts)) == [5000, 5000, 7000]
    assert len(set().union(*parts)) == 17_000
