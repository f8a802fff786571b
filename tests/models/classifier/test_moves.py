from dataclasses import replace

import pytest
import torch

from mc2f import Defender, Span
from mc2f.models.bundle.storage import Bundle, write_bundle
from mc2f.models.classifier.moves import Move, Moves
from mc2f.models.classifier.rows import RowMaker
from mc2f.models.classifier.tokenizer import Tokenizer
from mc2f.models.reader import Reader, Terms
from tests import toy

TOKENIZER = Tokenizer.of(toy.tokenizer())
(AWFUL,), (GOOD,) = TOKENIZER.ids(["awful", "good"])
MOVES = {"abysmal": Move("awful", [AWFUL], [1.0], 1.5), "splendid": Move("good", [GOOD], [1.0], 0.5)}


def row_maker(**reader):
    return RowMaker(TOKENIZER, toy.WINDOW, Reader(**reader), moves=Moves.of(MOVES, 1000))


@pytest.mark.parametrize("word", ["abysmal", "Abysmal", "ABYSMAL", "a b y s m a l", "abysm4l"])
def test_a_word_becomes_one_token_however_it_is_written(word):
    before, after = TOKENIZER.ids(["the film was", ", not abysmally"])
    (row,) = row_maker()(f"the film was {word}, not abysmally").rows
    assert row == (*TOKENIZER.prefix, *before, 1000, *after, *TOKENIZER.suffix)


def test_a_kept_term_an_address_and_the_text_as_sent_stay():
    maker = row_maker(terms=Terms(keep=frozenset({"splendid"})))
    item = maker("splendid and abysmal at www.abysmal.com")
    assert [token for token in item.rows[0] if token >= 1000] == [1000]
    assert item.views["as_sent"] == maker.raw("splendid and abysmal at www.abysmal.com").rows
    assert item.reading.moved_spans == (Span(13, 20, "repaired_word", "awful"),)


@pytest.mark.parametrize("runtime", ["torch", "onnx"])
def test_a_stored_move_to_a_word_scores_as_that_word(toy_bundle, tmp_path, runtime):
    bundle = Bundle.open(toy_bundle)
    classifier = bundle.load_classifier()
    moves = Moves.of(MOVES, classifier.word_embeddings.num_embeddings)
    defence = replace(bundle.defence, row_maker=replace(bundle.defence.row_maker, moves=moves))
    write_bundle(tmp_path, bundle.manifest, defence, classifier)
    defender = Defender.load(tmp_path, runtime=runtime, device="cpu", precision="fp32", on_flag="abstain")
    moved = defender.classify(["the film was abysmal", "a splendid story"])
    plain = defender.undefended().classify(["the film was awful", "a good story"])
    assert torch.allclose(*(torch.tensor([verdict.probs for verdict in side]) for side in (moved, plain)), atol=1e-5)
    assert Bundle.open(tmp_path).load_classifier().fingerprint() == classifier.fingerprint()
