"""Applying a recipe: making the second versions of the texts that it needs, and training on them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from random import Random

from mc2f.models.pretrained import Pretrained
from mc2f.models.progress import say
from mc2f.training.attacks import wordnet
from mc2f.training.attacks.synonyms import Thesaurus, from_table
from mc2f.training.checkpoints import Checkpoints
from mc2f.training.noise import Noise
from mc2f.training.pairs import attack_examples
from mc2f.training.recipes import RECIPES, FineTune, Partner
from mc2f.training.settings import RecipeName, Settings
from mc2f.training.smoothing import smooth_embeddings
from mc2f.training.splits import Example
from mc2f.training.tuning import Schedule, tune

_FILLER_WORDS = 500
# A trained classifier knows more than the user's file. Going part of the way back to it restores its clean accuracy
# and keeps most of the robustness (Wortsman et al. 2022).
_KEPT_CHANGE = 0.75


@dataclass(frozen=True)
class Hardened:
    """`partners` gives the friendly or adversarial version of each text, if the recipe made any."""

    epochs: int
    partners: dict[str, str]


def thesauri_with(table: Mapping[str, Sequence[str]] | None) -> tuple[Thesaurus, ...]:
    return (from_table(table), wordnet.synonyms) if table else (wordnet.synonyms,)


def harden(
    model: Pretrained,
    examples: Sequence[Example],
    table: Mapping[str, Sequence[str]] | None,
    settings: Settings,
    checkpoints: Checkpoints,
) -> Hardened:
    if settings.chosen_recipe is RecipeName.NONE:
        return Hardened(0, {})
    recipe, schedule = RECIPES[settings.chosen_recipe], Schedule.choose(settings, model.classifier, len(examples))
    say(f"Recipe {settings.chosen_recipe}: {schedule.epochs} epochs, learning rate {schedule.learning_rate:.1e}.")
    arguments = model.classifier, model.row_maker, examples
    if recipe.partner is Partner.NOISY:
        starts = [weight.detach().clone() for weight in model.classifier.parameters() if settings.classifier]
        tune(*arguments, recipe, schedule, checkpoints, _prepare_for_noise(model, thesauri_with(table)))
        for weight, start in zip(model.classifier.parameters(), starts, strict=False):
            weight.data = start.lerp(weight.data, _KEPT_CHANGE)
        return Hardened(schedule.epochs, {})
    partners = {}
    if recipe.partner is not Partner.NONE:
        if settings.encoder:  # there must be a classifier to attack
            tune(*arguments, FineTune(), replace(schedule, epochs=1, title="Training a first classifier"), checkpoints)
        attacked = attack_examples(model, examples, table, "Making partners", settings.seed, checkpoints)
        for text, fooling, friendly in attacked:
            partners[text] = (fooling if recipe.partner is Partner.ADVERSARIAL else friendly if fooling else "") or text

    def partner(text: str, _: Random) -> str:
        return partners.get(text, text)

    tune(*arguments, recipe, schedule, checkpoints, partner)
    return Hardened(schedule.epochs, partners)


def _prepare_for_noise(model: Pretrained, thesauri: Sequence[Thesaurus]) -> Noise:
    lexicon = model.row_maker.lexicon
    if lexicon is None:
        return Noise(thesauri, [], model.row_maker.window)
    smooth_embeddings(model.classifier, model.row_maker.tokenizer_json, lexicon, thesauri)
    neutral = (word for word in lexicon.counts if lexicon.is_common(word) and word not in lexicon.tied)
    filler = sorted(neutral, key=lambda word: (-lexicon.count(word), word))[:_FILLER_WORDS]
    return Noise(thesauri, filler, model.row_maker.window)
