"""Applying a recipe: making the second versions of the texts that it needs, and training on them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from mc2f.common.checkpoints import Checkpoints, digest
from mc2f.common.progress import say
from mc2f.models.classifier.pretrained import Pretrained
from mc2f.training.attacks.gradients import WhiteBox
from mc2f.training.data.pairs import attack_examples
from mc2f.training.data.splits import Example
from mc2f.training.hardening.recipes import Adversarial, Ascent, FineTune, Partner, Recipe, SwapRecipe
from mc2f.training.hardening.subspace import Subspace
from mc2f.training.hardening.swap.blending import step_back
from mc2f.training.hardening.swap.guidance import Guidance
from mc2f.training.hardening.swap.noise import Noise
from mc2f.training.hardening.swap.smoothing import smooth_embeddings
from mc2f.training.hardening.trainer import Schedule, tune
from mc2f.training.lexicon.thesaurus import Thesaurus, thesauri_with
from mc2f.training.settings import RecipeName, Settings

FGM = Ascent(size=0.15)  # at 0.5, a short run on MiniLM ends by giving every text the same label
FREELB = Ascent(size=0.03, steps=5, start=0.05, radius=0.1)
FREELB_PLUS = Ascent(size=0.03, steps=10, start=0.05)

RECIPES: dict[RecipeName, Recipe] = {
    RecipeName.SWAP: SwapRecipe(),
    RecipeName.FINETUNE: FineTune(),
    RecipeName.FGM: Adversarial(FGM),
    RecipeName.FREELB: Adversarial(FREELB),
    RecipeName.FREELB_PLUS: Adversarial(FREELB_PLUS),
    RecipeName.ADA: FineTune(Partner.ADVERSARIAL),
    RecipeName.FADA: FineTune(Partner.FRIENDLY),
    RecipeName.GAT_FGM: Adversarial(FGM, Partner.FRIENDLY),
    RecipeName.GAT_FREELB_PLUS: Adversarial(FREELB_PLUS, Partner.FRIENDLY),
    RecipeName.SUBSPACE: Subspace(FGM),
}

_FILLER_WORDS = 500
_TEXTS_FOR_SUBSPACE = 256


@dataclass(frozen=True)
class Hardened:
    """`partners` gives the friendly or adversarial version of each text, if the recipe made any."""

    epochs: int
    partners: dict[str, str]


def harden(
    model: Pretrained,
    examples: Sequence[Example],
    table: Mapping[str, Sequence[str]] | None,
    settings: Settings,
    checkpoints: Checkpoints,
    variant: Recipe | None = None,
) -> Hardened:
    """`variant` stands in for the named recipe. Runs that share `checkpoints` make their partners only once."""
    if settings.chosen_recipe is RecipeName.NONE:
        return Hardened(0, {})
    recipe = variant or RECIPES[settings.chosen_recipe]
    schedule = Schedule.choose(settings, model.classifier, len(examples))
    own = checkpoints.within(digest(recipe))
    say(f"Recipe {settings.chosen_recipe}: {schedule.epochs} epochs, learning rate {schedule.learning_rate:.1e}.")
    arguments = model.classifier, model.row_maker, examples
    if recipe.partner is Partner.NOISY:
        starts = [weight.detach().clone() for weight in model.classifier.parameters() if settings.classifier]
        tune(*arguments, recipe, schedule, own, _prepare_for_noise(model, thesauri_with(table)))
        if starts:
            step_back(model.classifier, starts, (model.row_maker(text) for text, _ in examples))
        return Hardened(schedule.epochs, {})
    if settings.encoder and (isinstance(recipe, Subspace) or recipe.partner is not Partner.NONE):
        # There must be a classifier to attack, or one whose leading directions tell the classes apart.
        tune(*arguments, FineTune(), replace(schedule, epochs=1, title="Training a first classifier"), checkpoints)
    if isinstance(recipe, Subspace):
        with recipe.projecting(
            model.classifier, [model.row_maker(text).rows[0] for text, _ in examples[:_TEXTS_FOR_SUBSPACE]]
        ):
            tune(*arguments, recipe, schedule, own)
        return Hardened(schedule.epochs, {})
    partners = {}
    if recipe.partner is not Partner.NONE:
        attacked = attack_examples(model, examples, table, "Making partners", settings.seed, checkpoints)
        for text, fooling, friendly in attacked:
            partners[text] = (fooling if recipe.partner is Partner.ADVERSARIAL else friendly if fooling else "") or text

    tune(*arguments, recipe, schedule, own, lambda chosen, _: [partners.get(text, text) for text, _label in chosen])
    return Hardened(schedule.epochs, partners)


def _prepare_for_noise(model: Pretrained, thesauri: Sequence[Thesaurus]) -> Guidance:
    lexicon = model.row_maker.reader.lexicon if model.row_maker.reader else None
    box = WhiteBox(model.classifier, model.row_maker.with_reader(None))
    if lexicon is None:
        return Guidance(Noise(thesauri, [], model.row_maker.window), box, {})
    smooth_embeddings(model.classifier, model.row_maker.tokenizer, lexicon, thesauri)
    neutral = (word for word in lexicon.counts if lexicon.is_common(word) and word not in lexicon.tied)
    filler = sorted(neutral, key=lambda word: (-lexicon.count(word), word))[:_FILLER_WORDS]
    return Guidance(Noise(thesauri, filler, model.row_maker.window), box, lexicon.repairs)
