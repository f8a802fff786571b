from dataclasses import replace
from random import Random

import numpy as np
import pytest
import torch
from sklearn.metrics.pairwise import rbf_kernel
from torch.nn.functional import cross_entropy

from mc2f.models.classifier.network import TrainableHead
from mc2f.models.classifier.pretrained import load_classifier
from mc2f.models.classifier.rows import pad
from mc2f.models.classifier.task import MultiLabel
from mc2f.training.attacks.gradients import WhiteBox
from mc2f.training.attacks.pairs import PairAttack
from mc2f.training.data.splits import Labelled
from mc2f.training.hardening.ascent import FGM, FREELB
from mc2f.training.hardening.dirichlet import DNE
from mc2f.training.hardening.recipe import Recipe
from mc2f.training.hardening.recipe_names import RECIPES, recipe_named
from mc2f.training.hardening.subspace import hsic
from mc2f.training.hardening.swap.blending import Blend
from mc2f.training.hardening.swap.rewriter import Noise, Rewriter
from mc2f.training.hardening.swap.swap_recipe import SwapRecipe, _thinned
from mc2f.training.hardening.trainer import Batch
from mc2f.training.lexicon.thesaurus import from_table
from tests import toy


@pytest.fixture
def model(toy_classifier):
    return load_classifier(str(toy_classifier))


@pytest.fixture
def batch(model):
    clean, attacked = (
        pad([model.row_maker(text).rows[0] for text in texts])
        for texts in (["bad film", "a good story"], ["dull plot", "a fine one"])
    )
    return Batch(clean, attacked, torch.tensor([0, 1]))


def passes(name, model, batch):
    """The recipe's losses, and the rows and the length of the perturbation in each of its forward passes."""
    seen, losses = [], []

    def note(_, arguments):
        lengths = arguments[2].norm(dim=(1, 2)).tolist() if len(arguments) > 2 else [0, 0]
        seen.append(("clean" if arguments[0] is batch.clean[0] else "attacked", lengths))

    model.classifier.register_forward_pre_hook(note)
    for loss in recipe_named(name).losses(model.classifier, batch):
        loss.backward()
        losses.append(loss.item())
    return losses, seen


def test_fgm_perturbs_by_its_norm_and_raises_the_loss(model, batch):
    (clean, perturbed), seen = passes("fgm", model, batch)
    assert seen == [("clean", [0, 0]), ("clean", pytest.approx([FGM.ascent.size] * 2))]
    assert perturbed > clean


@pytest.mark.parametrize(("name", "steps", "projects"), [("freelb", 5, True), ("freelb++", 10, False)])
def test_freelb_projects_and_freelb_plus_plus_does_not(model, batch, name, steps, projects):
    _, seen = passes(name, model, batch)
    assert len(seen) == steps
    assert (
        max(seen[-1][1]) == pytest.approx(FREELB.ascent.radius)
        if projects
        else min(seen[-1][1]) > 2 * FREELB.ascent.radius
    )


def test_gat_has_its_three_terms(model, batch):
    losses, seen = passes("gat-fgm", model, batch)
    assert len(losses) == 3
    assert losses[0] == pytest.approx(cross_entropy(model.classifier(*batch.clean), batch.targets).item())
    assert [rows for rows, lengths in seen if lengths[0]] == ["clean", "attacked"]


def test_swap_penalises_a_change_of_margin_and_nothing_else(model, batch):
    def penalty(batch):
        return (
            next(SwapRecipe().losses(model.classifier, batch))
            - next(SwapRecipe(pairing=0).losses(model.classifier, batch))
        ).item()

    margins = [model.classifier(*rows).diff(dim=1) for rows in (batch.clean, batch.attacked)]
    assert penalty(batch) == pytest.approx(torch.nn.functional.smooth_l1_loss(*margins).item(), abs=1e-5)
    assert penalty(Batch(batch.clean, batch.clean, batch.targets)) == 0


def test_swap_holds_each_logit_of_a_multi_label_head(model, batch):
    classifier, batch = model.classifier, replace(batch, targets=torch.tensor([[True, True], [False, False]]))
    classifier.task = MultiLabel()
    logits = [classifier(*rows) for rows in (batch.clean, batch.attacked)]
    fit = sum(torch.nn.BCEWithLogitsLoss()(each, batch.targets.float()) for each in logits)
    expected = fit + torch.nn.functional.smooth_l1_loss(*logits)
    assert next(SwapRecipe().losses(classifier, batch)).item() == pytest.approx(expected.item(), abs=1e-5)


def test_every_name_in_the_table_is_a_recipe_of_its_own():
    recipes = set(map(recipe_named, RECIPES))
    assert len(recipes) == len(RECIPES)
    assert all(isinstance(recipe, Recipe) for recipe in recipes)


def test_a_friendly_text_is_one_swap_short_and_still_right(model):
    examples = [Labelled(text, (toy.LABELS.index(label),)) for text, label in toy.reviews(40, seed=3)]
    pairs = PairAttack(model.classifier, model.row_maker, toy.SWAPS, seed=0)(examples)
    found = [(pair, label) for pair, (_, (label,)) in zip(pairs, examples, strict=True) if pair.adversarial]
    assert len(found) > 10
    for pair, label in found:
        texts = pair.adversarial, pair.friendly
        rows = pad([model.row_maker(text).rows[0] for text in texts])
        assert model.classifier(*rows).argmax(dim=1).tolist() == [1 - label, label]
        assert sum(one != other for one, other in zip(*map(str.split, texts), strict=True)) == 1


def test_noise_swaps_words_but_never_a_negation():
    noise = Noise([from_table({"good": ["fine"], "not": ["very"]})], [], 64)
    versions = {noise("not Good", Random(seed)) for seed in range(200)}
    assert {"not Good", "not Fine"} < versions
    assert all(version.startswith("not ") for version in versions)


def test_guided_swaps_hurt_more_than_random_ones(model):
    examples = [Labelled(text, (toy.LABELS.index(label),)) for text, label in toy.reviews(200, seed=4)]
    table = dict.fromkeys(toy.POSITIVE + toy.NEGATIVE, (*toy.NEUTRAL[10:16], "good", "bad"))
    noise = Noise([from_table(table)], [], toy.WINDOW)
    rewriter = Rewriter(noise, WhiteBox(model.classifier, model.row_maker))

    def errors(texts):
        found = model.classifier(*pad([model.row_maker(text).rows[0] for text in texts])).argmax(dim=1)
        return (found != torch.tensor([label for _, (label,) in examples])).sum()

    random = Random(0)
    assert errors(rewriter(examples, random)) > 1.2 * errors([noise(text, random) for text, _ in examples])


@pytest.mark.parametrize(("share", "common", "rare"), [(0, 0, 0), (0.25, 0.5, 1), (0.75, 1.5, 2)])
def test_a_blend_keeps_its_share_of_every_change_and_twice_that_for_rare_tokens(model, share, common, rare):
    weights = list(model.classifier.parameters())
    starts = [torch.zeros_like(weight) for weight in weights]
    for weight in weights:
        weight.data.fill_(2)
    Blend(model.classifier, starts, map(model.row_maker, ["good"] * 5 + ["bad bad"] * 4)).keep(share)
    embeddings = model.classifier.word_embeddings.weight
    good, bad, unseen = (embeddings[model.row_maker(word).rows[0][1]] for word in ("good", "bad", "film"))
    assert [row.unique().tolist() for row in (good, bad, unseen)] == [[common], [rare], [rare]]
    assert all((weight == common).all() for weight in weights if weight is not embeddings)


def test_only_a_class_that_dwarfs_the_others_is_thinned_and_its_last_texts_stay():
    examples = [Labelled(str(number), (int(number % 10 == 0),)) for number in range(10_000)]
    kept = _thinned(examples)
    assert [sum(labels == (label,) for _, labels in kept) for label in (0, 1)] == [3000, 1000]
    assert kept[-100:] == examples[-100:]
    assert _thinned(examples[:1000]) == examples[:1000]


def test_dne_stays_in_each_words_hull_and_climbs_the_loss(model, batch):
    table = from_table({"bad": ["good", "unspellable"], "good": ["funny"]})
    hulls = DNE.hulls_of(model.classifier, model.row_maker.tokenizer, ["bad"], table)
    tokens = [ids[0] for ids in model.row_maker.tokenizer.ids(["bad", "good", "funny"])]
    assert hulls.corners[tokens[0], :3].tolist() == tokens
    assert hulls.concentrations[tokens[0], :4].tolist() == [1, 1, 0.5, 0]

    torch.manual_seed(0)
    shifts, losses, corners = [], [], model.classifier.word_embeddings.weight[tokens].detach()
    model.classifier.register_forward_pre_hook(lambda _, arguments: shifts.append(arguments[2].detach()))
    for loss in replace(DNE, hulls=hulls, step=0.1).losses(model.classifier, batch):
        loss.backward()
        losses.append(loss.item())
    assert losses[1] > losses[0]
    for shift in shifts:
        assert shift.abs().sum(dim=2).nonzero().tolist() == [[0, 1]]  # only "bad" moves
        weights = torch.linalg.lstsq(corners.T, corners[0] + shift[0, 1]).solution
        assert weights.min() > -1e-4
        assert weights.sum() == pytest.approx(1, abs=1e-4)


def test_subspace_defense_leaves_a_plain_head_that_reads_only_the_subspace(model, batch):
    classifier, recipe = model.classifier, replace(recipe_named("subspace"), dim=3)
    with recipe.projecting(classifier, [model.row_maker(text).rows[0] for text, _ in toy.reviews(40)]):
        for loss in recipe.losses(classifier, batch):
            loss.backward()
        assert min(classifier.head.down.grad.norm(), classifier.head.up.grad.norm()) > 0
        projected = classifier(*batch.clean)
    assert type(classifier.head) is TrainableHead
    assert torch.linalg.matrix_rank(classifier.head.layers[0].weight) == 3
    assert torch.allclose(classifier(*batch.clean), projected, atol=1e-4)


def test_hsic_is_the_textbook_trace_and_sees_dependence_without_correlation():
    left, other = torch.randn(2, 300, 1, generator=torch.Generator().manual_seed(0))
    kernels = [
        rbf_kernel(rows, gamma=1 / torch.cdist(rows, rows).square().mean().item()) for rows in (left, left.abs())
    ]
    centring = np.eye(300) - 1 / 300
    assert hsic(left, left.abs()).item() == pytest.approx(
        np.trace(kernels[0] @ centring @ kernels[1] @ centring) / 299**2, rel=1e-3
    )
    assert hsic(left, left.abs()) > 10 * hsic(left, other)
