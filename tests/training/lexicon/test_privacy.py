import pytest

from tests import toy
from tests.running import run

PRIVATE = ("zorblatt", "hunter42x", "qwenthorpe", "sk9f2kq81")


@pytest.mark.slow
def test_no_file_of_a_trained_bundle_holds_a_private_word(toy_classifier, tmp_path):
    """Each word is in dozens of texts of one class, as a customer or a product would be."""
    rows = [
        (f"{text} {PRIVATE[index % 4]} {PRIVATE[index % 4].title()}'s" if index % 3 else text, label)
        for index, (text, label) in enumerate(toy.reviews(400, seed=7))
    ]
    data, out = toy.write_tsv(tmp_path / "data.tsv", rows), tmp_path / "bundle"
    options = "--recipe", "none", "--runtime", "torch", "--pair-count", 3, "--flow-steps", 2
    assert run("train", data, "--classifier", toy_classifier, "--out", out, *options) == 0
    stored = b"".join(path.read_bytes().lower() for path in out.rglob("*") if path.is_file())
    assert b"wonderful" in (out / "lexicon.json").read_bytes()
    assert [word for word in PRIVATE if word.encode() in stored] == []
