import numpy as np
import pytest
from sklearn.preprocessing import normalize

from mc2f.common.errors import UserError
from mc2f.training.lexicon import derivation, derived, wordnet
from mc2f.training.lexicon.thesaurus import thesauri_with

# Each group is all but one point to this encoder, which so cannot tell synonyms from opposites, kinds or look-alikes.
ALIKE = [
    ["good", "excellent", "bad", "awful"],
    ["dog", "cat", "wolf", "hound", "paris"],
    ["film", "movie", "beautiful"],
    ["red", "green", "crimson"],
    ["subscribe", "prescribe"],
]


@pytest.fixture
def deriving(monkeypatch, tmp_path):
    monkeypatch.setenv("MC2F_THESAURUS", "derived")
    monkeypatch.setenv("MC2F_CACHE_DIR", str(tmp_path))
    caches = derived._table, derived.synonyms
    yield
    for each in caches:
        each.cache_clear()


@pytest.mark.slow
def test_wordnet_bars_what_the_encoder_cannot_tell_apart(deriving, monkeypatch):
    groups = {word: number for number, words in enumerate(ALIKE) for word in words}
    monkeypatch.setattr(derivation, "get_frequency_dict", lambda _: dict.fromkeys(groups, 1.0))
    axes = np.eye(len(ALIKE) + 1)
    vectors = {word: axes[group] + 0.2 * (word in {"good", "excellent"}) * axes[-1] for word, group in groups.items()}
    table = derivation.derive_table(lambda words: normalize([vectors[word] for word in words]))
    monkeypatch.setattr(derived, "_table", lambda: table)
    assert derived.synonyms("good") == ("excellent",)
    assert derived.synonyms("awful") == ("bad",)
    assert derived.synonyms("films") == ("movies",)
    assert derived.synonyms("red") == ("crimson",)
    assert {"wolf", "paris"}.isdisjoint(derived.synonyms("dog"))
    assert derived.synonyms("subscribe") == derived.synonyms("paris") == ()


def test_without_the_encoder_wordnet_serves_and_one_warning_says_so(deriving, monkeypatch, tmp_path, capsys):
    monkeypatch.setattr(derived, "ENCODER", str(tmp_path))
    assert thesauri_with(None) == thesauri_with(None) == (wordnet.synonyms,)
    assert capsys.readouterr().err.count("warning: synonyms come from WordNet alone") == 1


def test_a_slip_in_the_choice_is_refused(monkeypatch):
    monkeypatch.setenv("MC2F_THESAURUS", "word-net")
    with pytest.raises(UserError, match="derived or wordnet"):
        thesauri_with(None)
