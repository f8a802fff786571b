"""Swaps that hardening has not seen. A classifier can gain under the synonyms that it knows, and lose under others."""

from collections.abc import Iterable, Sequence

import torch
from torch.nn.functional import normalize
from wordfreq import top_n_list

from mc2f.models.classifier.pretrained import Pretrained
from mc2f.training.attacks.draft import Draft
from mc2f.training.lexicon import wordnet
from mc2f.training.lexicon.stop_words import is_stop
from mc2f.training.lexicon.thesaurus import Thesaurus, from_table

_VOCABULARY = 30_000
_NEIGHBOURS = 8


@torch.no_grad()
def unseen_swaps(model: Pretrained, texts: Iterable[str], seen: Sequence[Thesaurus]) -> Thesaurus:
    """For the words of the `texts`, the nearest in the `model`'s embeddings, less antonyms and what is in `seen`.

    Unlike a thesaurus, this covers names. Some swaps change the meaning, but they do so for every candidate alike.
    """
    own = {draft.word(place).lower() for draft in map(Draft.of, texts) for place in draft.open_places()}
    words = sorted(word for word in {*own, *top_n_list("en", _VOCABULARY)} if word.isalpha() and not is_stop(word))
    spellings = zip(words, model.row_maker.tokenizer.ids([f" {word}" for word in words]), strict=True)
    tokens = {word: ids[0] for word, ids in spellings if len(ids) == 1}
    words, vectors = list(tokens), normalize(model.classifier.word_embeddings.weight[list(tokens.values())])
    table = {}
    for word, vector in zip(words, vectors, strict=True):
        if word in own:
            barred = {word, *wordnet.antonyms(word), *(other for thesaurus in seen for other in thesaurus(word))}
            nearest = (vectors @ vector).topk(min(_NEIGHBOURS + len(barred), len(words))).indices.tolist()
            table[word] = [words[at] for at in nearest if words[at] not in barred][:_NEIGHBOURS]
    return from_table(table)
