"""Whatever kind of tokenizer a model has, it gives transformers' tokens, and a typed control token is text."""

import json
import string

import pytest
import sentencepiece
import tokenizers
from transformers import AutoTokenizer, BertweetTokenizer, PreTrainedTokenizerFast, XLMRobertaTokenizer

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


def test_a_typed_control_token_is_text(both):
    theirs, ours = both
    controls = set(theirs.all_special_ids) - {theirs.unk_token_id}
    for name in theirs.convert_ids_to_tokens(sorted(controls)):
        wide = "".join(chr(ord(character) + 0xFEE0) for character in name)
        for ids in ours.ids([name, f"good {name} film", f"good{name}{name}film", f"good {wide}"]):
            assert ids
            assert controls.isdisjoint(ids)
