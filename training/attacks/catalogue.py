"""The attacks by name. To add one, write its search or its candidates in a new file, and give it an entry here."""

from collections.abc import Iterable, Mapping, Sequence

from mc2f.common.errors import UserError
from mc2f.training.attacks.candidates import typos
from mc2f.training.attacks.candidates.disguises import Respelled, evasions, unicode_disguises
from mc2f.training.attacks.candidates.masked import MaskedWords
from mc2f.training.attacks.candidates.typos import Typos
from mc2f.training.attacks.candidates.word_swaps import Synonyms
from mc2f.training.attacks.constraints import Similarity, same_part_of_speech
from mc2f.training.attacks.search_space import Attack
from mc2f.training.attacks.searches.beam import beam, exhaustive
from mc2f.training.attacks.searches.greedy import Greedy, padding, saliency
from mc2f.training.attacks.searches.hotflip import HotFlip
from mc2f.training.attacks.searches.populations import Genetic, Swarm
from mc2f.training.attacks.searches.without_scores import by_labels, person, transfer
from mc2f.training.lexicon import wordnet
from mc2f.training.lexicon.thesaurus import from_table

_TABLE = "Swaps come from the synonym table (WordNet without one), not from counter-fitted vectors. "
_ENCODER = "The sentence encoder replaces the Universal Sentence Encoder, at the published threshold. "
_PARTS = "Parts of speech come from WordNet, out of context. "
_MASKED = "The masked model guesses one whole word in the original's context; antonyms are dropped. "


def check_known(names: Iterable[str], attacks: Mapping[str, Attack]) -> None:
    if unknown := [name for name in names if name not in attacks]:
        raise UserError(f"there is no attack {unknown[0]!r}; choose from {', '.join(attacks)}")


def catalogue(table: Mapping[str, Sequence[str]] | None, masked: MaskedWords, similar: Similarity) -> dict[str, Attack]:
    """Every attack. Swaps come from the synonym `table`, guesses from `masked`, and `similar` compares sentences."""
    thesauri = (from_table(table) if table else wordnet.synonyms,)
    return {
        "unfiltered": Attack(Greedy(), [Synonyms(thesauri)], "Greedy swaps with no constraint but the word cap."),
        "textfooler": Attack(
            Greedy(),
            [Synonyms(thesauri, 50)],
            _TABLE + _ENCODER + _PARTS,
            [same_part_of_speech, similar(0.878, skip_short=True)],
        ),
        "textbugger": Attack(
            Greedy(),
            [Typos((typos.space, typos.delete, typos.transpose, typos.look_alike)), Synonyms(thesauri, 5)],
            _TABLE + _ENCODER + "Look-alikes are digits and signs.",
            [similar(0.809, skip_short=True)],
        ),
        "bert-attack": Attack(Greedy("[UNK]"), [masked(48)], _MASKED + _ENCODER, [similar(0.2)], share=0.4),
        "bae": Attack(
            Greedy(),
            [masked(50)],
            "It replaces words and inserts none. " + _MASKED + _ENCODER + _PARTS,
            [same_part_of_speech, similar(0.936, skip_short=True)],
        ),
        "pwws": Attack(
            saliency,
            [Synonyms((wordnet.synonyms,))],
            "Synonyms are inflected and include similar adjectives; names are not swapped. Gains are in log-odds.",
        ),
        "deepwordbug": Attack(
            Greedy(),
            [Typos((typos.transpose, typos.substitute, typos.delete, typos.insert))],
            "Words are ranked by deletion, as in TextAttack. A word gets one edit, and at most 30 words do.",
            most_words=30,
        ),
        "pso": Attack(
            Swarm(),
            [Synonyms(thesauri)],
            "Swaps come from the synonym table, not from HowNet. A mutation takes the swap that did best alone.",
        ),
        "genetic": Attack(
            Genetic(),
            [Synonyms(thesauri, 8)],
            _TABLE + "No language model filters them, and a mutation is random.",
            share=0.2,
        ),
        "unicode": Attack(
            Greedy(), [unicode_disguises], "A greedy search over whole words replaces differential evolution."
        ),
        "evasive": Attack(Greedy(), [evasions], "Misspellings chosen to get past mc2f's reader."),
        "respelled": Attack(
            Greedy(), [Respelled(Synonyms(thesauri))], "Misspelled synonyms, chosen to get past mc2f's word mover."
        ),
        "beam": Attack(
            beam, [Synonyms(thesauri)], "A beam search over the best single swaps, against mc2f's own hardening."
        ),
        "exhaustive": Attack(exhaustive, [Synonyms(thesauri)], "Every single swap from the table.", most_words=1),
        "labels-only": Attack(
            by_labels,
            [Synonyms(thesauri)],
            "Random swaps, pruned by the label alone; it reads no score.",
            reads_scores=False,
        ),
        "padding": Attack(
            padding, [], "Up to four everyday sentences, before or after the text.", changes_meaning=True
        ),
        "human": Attack(
            person,
            [],
            "Five tries that respell words as people do online, mask them, or add everyday sentences.",
            reads_scores=False,
        ),
        "transfer": Attack(
            transfer,
            [Typos(typos.SLIPS), Synonyms(thesauri, 10)],
            "Two texts, one with typos and one with synonyms, made against an n-gram model of the evaluated file.",
            reads_scores=False,
        ),
        "hotflip": Attack(
            HotFlip(),
            [Synonyms(thesauri), Typos(typos.SLIPS), evasions],
            "The gradient ranks synonyms and misspellings, not the whole vocabulary. It skips the reader.",
        ),
    }
