"""Whatever kind of tokenizer a model has, it gives transformers' tokens, and a typed control token is text."""

import json
import pickle
import random
import string

import pytest
import regex
import sentencepiece
import tokenizers
from transformers import AutoTokenizer, BertTokenizer, BertweetTokenizer, PreTrainedTokenizerFast, XLMRobertaTokenizer

from mc2f.models.classifier.tokenizer import Tokenizer
from tests import toy

TEXTS = [text for text, _ in toy.reviews(300, seed=1)]
SPECIALS = ["<s>", "<pad>", "</s>", "<unk>", "<mask>"]
CHARACTERS = [*string.ascii_letters, *"<>/[]"]


def unigram(folder):
    """As in XLM-R, the control tokens are pieces of the vocabulary too."""
    pieces = [(name, 0.0) for name in SPECIALS] + [(piece, -5.0) for piece in ["\u2581", *CHARACTERS]]
    return XLMRobertaTokenizer(vocab=pieces)


def byte_pairs(folder):
    backend = tokenizers.ByteLevelBPETokenizer()
    backend.train_from_iterator(TEXTS, vocab_size=300, special_tokens=SPECIALS, show_progress=False)
    return PreTrainedTokenizerFast(tokenizer_object=tokenizers.Tokenizer.from_str(backend.to_str()), eos_token="</s>")


def sentencepiece_file_alone(folder):
    """As DeBERTa-v3 comes."""
    ids = {"pad_id": 0, "bos_id": 1, "eos_id": 2, "unk_id": 3}
    names = {"pad_piece": "[PAD]", "bos_piece": "[CLS]", "eos_piece": "[SEP]", "unk_piece": "[UNK]"}
    with (folder / "spm.model").open("wb") as file:
        sentences = iter([*TEXTS, *[" ".join(CHARACTERS)] * 20])
        sentencepiece.SentencePieceTrainer.train(
            sentence_iterator=sentences, model_writer=file, vocab_size=90, minloglevel=2, **ids, **names
        )
    (folder / "config.json").write_text(json.dumps({"model_type": "deberta-v2"}))
    return AutoTokenizer.from_pretrained(folder)


def python_only(folder):
    pieces = [*CHARACTERS, *(f"{character}@@" for character in CHARACTERS), "go@@", "th@@", "the"]
    (folder / "vocab.txt").write_text("".join(f"{piece} 1\n" for piece in pieces))
    (folder / "bpe.codes").write_text("g o 1\nt h 1\nth e</w> 1\n")
    return BertweetTokenizer(str(folder / "vocab.txt"), str(folder / "bpe.codes"))


@pytest.fixture(params=[lambda _: toy.tokenizer(), unigram, byte_pairs, sentencepiece_file_alone, python_only])
def both(request, tmp_path):
    """Transformers' tokenizer, and ours after a trip through a bundle."""
    theirs = request.param(tmp_path)
    return theirs, Tokenizer.open(Tokenizer.of(theirs).json)


def test_rows_are_those_of_transformers(both):
    theirs, ours = both
    for text, ids in zip(TEXTS[:30], ours.ids(TEXTS[:30]), strict=True):
        assert [*ours.prefix, *ids, *ours.suffix] == theirs.encode(text)
        located, spans = ours.located(text)
        assert (located, len(spans), spans[-1][1]) == (ids, len(ids), len(text))


@pytest.mark.parametrize("in_another_process", [False, True])
def test_a_typed_control_token_is_text(both, in_another_process):
    theirs, ours = both
    ours = pickle.loads(pickle.dumps(ours)) if in_another_process else ours
    controls = set(theirs.all_special_ids) - {theirs.unk_token_id}
    for name in theirs.convert_ids_to_tokens(sorted(controls)):
        wide = "".join(chr(ord(character) + 0xFEE0) for character in name)
        for ids in ours.ids([name, f"good {name} film", f"good{name}{name}film", f"good {wide}", f"\xe9 {name}"]):
            assert ids
            assert controls.isdisjoint(ids)


# A Latin letter or an accent makes another word of a word, and everyday punctuation is what models are trained on.
SPELLING = regex.compile(r"[\p{Latin}\p{M}\p{Cs}!-~\t\r\n\xa1\xab\xbb\xbf\u2013\u2014\u2018-\u201e\u2026]")
KNOWN_CULPRITS = [*"\x0b\x0c\x85\x1f\u2003\u2028\ufffd\ue000\u2665\u044f\u4e2d\u3164\U0001f644", "\u2764\ufe0f"]


def assert_no_character_hides_a_word(ours, count):
    rng = random.Random(0)
    drawn = [chr(rng.randrange(rng.choice([0x800, 0x3400, 0x20000, 0x110000]))) for _ in range(count)]
    for character in KNOWN_CULPRITS + [one for one in drawn if not SPELLING.match(one)]:
        word = rng.choice(["good", "awful", "film"])
        texts = [f"the {word}{character}", f"the {character}{word} is", f"the {character * 2}{word}{character * 2}"]
        if not regex.match(r"\p{Cf}", character):  # between two letters it is invisible, and they are one word
            texts.append(f"the{character}{word}{character}is")
        pieces = ours.ids([f"the {word}"])[0][len(ours.ids(["the"])[0]) :]
        for ids in ours.ids([*map(ours.with_words_apart, texts)]):
            assert any(ids[start : start + len(pieces)] == pieces for start in range(len(ids))), ascii(character)


def test_no_character_hides_a_word(both):
    assert_no_character_hides_a_word(both[1], 200)


@pytest.mark.hub
@pytest.mark.slow
@pytest.mark.parametrize(
    "name",
    ["unitary/toxic-bert", "google-bert/bert-base-cased", "FacebookAI/roberta-base", "FacebookAI/xlm-roberta-base"],
)
def test_no_character_hides_a_word_from_a_published_tokenizer(name):
    ours = Tokenizer.of(AutoTokenizer.from_pretrained(name))
    assert_no_character_hides_a_word(ours, 2000)
    for text in ("A na\xefve caf\xe9, \u201cso\u2014so\u201d, for \xa31.50", "\xbfQu\xe9 tal? Это хорошо."):
        assert ours.with_words_apart(text) == text


@pytest.mark.parametrize("unknown", ["\ua74f", "\u019b", "\u20e3"])
def test_an_unknown_letter_or_mark_does_not_take_a_word_with_it(unknown):
    ours = Tokenizer.of(toy.tokenizer())
    (good,) = ours.ids(["good"])[0]
    assert good not in ours.ids([f"good{unknown}"])[0]
    assert good in ours.ids([ours.with_words_apart(f"good{unknown}")])[0]


@pytest.mark.parametrize("lower_case", [True, False])
def test_the_fast_way_through_a_bert_tokenizer_gives_the_tokens_of_the_library(lower_case):
    rng, marks = random.Random(0), [*string.punctuation, *map(chr, range(0x2010, 0x2028)), *map(chr, range(0xA0, 0xC0))]
    pieces = ["[UNK]", "[CLS]", "[SEP]", "...", "##b", "##ab", "##1", "##B", "a", "ab", "A", "1", "a.b", *marks[::2]]
    theirs = BertTokenizer(vocab={piece: token for token, piece in enumerate(pieces)}, do_lower_case=lower_case)
    ours = Tokenizer.of(theirs)
    parts = [*pieces, *marks, *"abAB1 " * 40, *"\t\r\n\x0b\x1f\x7f\xc9\u0301\u212a\u4e2d", "a" + "b" * 100]
    for _ in range(2000):
        text = "".join(rng.choices(parts, k=rng.randint(0, 10)))
        assert ours.ids([text]) == [ours.located(text)[0]], ascii(text)
    assert ours._splits_as_bert
