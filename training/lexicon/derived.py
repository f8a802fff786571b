"""The derived thesaurus. Its table is made at first use, and kept in the cache."""

import json
import os
from collections.abc import Sequence
from functools import cache, lru_cache
from pathlib import Path
from typing import TYPE_CHECKING

from mc2f.common.arrays import Array
from mc2f.common.errors import UserError
from mc2f.common.progress import progress, say
from mc2f.training.lexicon import wordnet

if TYPE_CHECKING:
    from mc2f.training.lexicon.derivation import Table

ENCODER = "sentence-transformers/all-MiniLM-L6-v2"
_ENTRY, _FILE = "thesaurus1", "synonyms.json"  # a change to the derivation raises the number
_PASS_TOKENS = 1024


def is_available() -> bool:
    """Whether there is a table. The first call on a machine derives it."""
    choice = os.environ.get("MC2F_THESAURUS") or "derived"
    if choice not in {"derived", "wordnet"}:
        raise UserError(f"MC2F_THESAURUS is {choice!r}; set it to derived or wordnet, or unset it")
    return choice == "derived" and bool(_table())


@lru_cache(maxsize=2**18)
def synonyms(word: str) -> tuple[str, ...]:
    """The synonyms of a lower-case `word`, in its part of speech and inflection, nearest first."""
    usual = {(part, lemma): _table()[part].get(lemma, ()) for part, lemma in wordnet.usual_lemmas(word)}
    return wordnet.inflected_like(word, lambda lemma, part: usual.get((part, lemma), ()))


@cache
def _table() -> "Table":
    from mc2f.models.runtimes.cache import cached

    try:
        with cached(_ENTRY, _write_table) as entry:
            return dict(json.loads((entry / _FILE).read_bytes()))
    except UserError as error:
        say(f"warning: synonyms come from WordNet alone, which defends less well, since {error}.")
        return {}


def _write_table(folder: Path) -> None:
    import torch

    from mc2f.models.classifier.pretrained import load_encoder
    from mc2f.models.classifier.rows import length_batches, pad
    from mc2f.training.lexicon.derivation import derive_table

    with torch.random.fork_rng([]):  # a run must not depend on whether it was the first
        model = load_encoder(ENCODER, ("",))

    @torch.inference_mode()
    def embed(words: Sequence[str]) -> Array:
        rows = [item.rows[0] for item in model.row_maker.windows(words)]
        vectors = torch.empty(len(rows), model.classifier.word_embeddings.embedding_dim)
        with progress("Deriving synonyms, once for this machine", len(rows)) as advance:
            for batch in length_batches(rows, _PASS_TOKENS):
                vectors[batch] = model.classifier.features(*pad([rows[index] for index in batch]))
                advance(len(batch))
        return torch.nn.functional.normalize(vectors - vectors.mean(dim=0)).numpy()

    (folder / _FILE).write_text(json.dumps(derive_table(embed)))
