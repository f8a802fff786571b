"""Fitting the screen to the classifier's own scores."""

from collections.abc import Mapping, Sequence
from itertools import chain
from random import Random

import torch
from torch import Tensor, nn
from torch.nn import functional

from mc2f.common.arrays import Named, prefixed
from mc2f.common.checkpoints import Checkpoints
from mc2f.common.progress import say
from mc2f.models.classifier.rows import Row
from mc2f.models.classifier.task import Task
from mc2f.models.defender import Defender
from mc2f.models.manifold.srcnf import Manifold
from mc2f.models.screen.exits import MISS_BOUND, fewest_catches, watched
from mc2f.models.screen.read_outs import FLOW, WIDTH, ReadOut, Screen, tabled
from mc2f.training.defence.manifold import fit_density
from mc2f.training.defence.rewritten import Rewriter
from mc2f.training.defence.screen.lessons import Lessons, Teacher, make_lessons
from mc2f.training.optimiser import descend

_FEWEST_CATCHES = 50  # to learn from
_ROWS_AT_ONCE, _ROWS_A_STEP, _LEARNING_RATE, _EPOCHS = 256, 128, 8e-3, 7
_WORD_DROPOUT = 0.1
_WEIGHT_DECAY = 0.3  # the catches that get lost are unlike any lesson, and this makes them fewer
_RANKING_WEIGHT, _FINE_SCALE = 3.0, 0.3  # of the errors among harmless texts, whose logits differ by about that scale
_MISS_WEIGHT = 3.0  # of an estimate that is too low, against one that is too high
# The floor is fitted like the estimate, and then lowered by this many log-odds, since honest words can soften one too.
# With less, harmless texts stay for one blunt word. With more, padding gets more catches past the screen.
_FLOOR_MARGIN, _FLOOR_WEIGHT = 3.25, 0.5


def fit_screen(
    defender: Defender,
    embeddings: Tensor,
    texts: Sequence[str],
    further: Sequence[str],
    rewriter: Rewriter,
    calibration: int,
    seed: int,
    checkpoints: Checkpoints,
) -> Screen | None:
    """The screen of a `defender` with these word `embeddings`, from `texts` of its traffic and a `rewriter` of them.

    It also learns from the beginnings of any `further` texts. There is none if the task cannot have one, or if the
    harmful texts and the so many `calibration` ones are too few.
    """
    task, depths = watched(defender.task, len(defender.labels)), tuple(sorted({0, defender.runtime.stop}))
    if not (task and defender.row_maker.reader):
        return None
    needed = fewest_catches(MISS_BOUND)
    if len(rewriter.targets) < _FEWEST_CATCHES or calibration < needed:
        say(
            f"No early verdicts: they need {_FEWEST_CATCHES} harmful texts to learn from, and {needed} to calibrate on."
        )
        return None
    if (saved := checkpoints.load("Screen")) is None:
        teacher, saved = Teacher(defender.runtime), {}
        lessons = make_lessons(defender, teacher, texts, further, rewriter, Random(seed))
        words = functional.layer_norm(embeddings.detach().cpu().float(), embeddings.shape[1:])
        for stage, depth in enumerate(depths):
            inputs = teacher.states if depth else words
            read_out, manifold = _fit_stage(inputs, lessons, task, seed, checkpoints.within(f"depth {depth}"))
            weights = prefixed(read_out, f"read_outs.{stage}") | prefixed(manifold.weights, f"manifolds.{stage}")
            saved |= {name: torch.as_tensor(value) for name, value in weights.items()}
        checkpoints.save("Screen", saved)
    return Screen(depths, {name: value.numpy() for name, value in saved.items()})


def _fit_stage(
    inputs: Tensor | Mapping[Row, Tensor], lessons: Lessons, task: Task, seed: int, checkpoints: Checkpoints
) -> tuple[Named, Manifold]:
    """A stage whose `inputs` are the word embeddings, or each lesson's states."""
    targets = torch.from_numpy(lessons.logits).float()
    if task.exclusive:  # under a softmax, a logit means something only beside the harmless one
        (harmless,) = set(range(targets.shape[1])) - set(task.harmful)
        targets = targets - targets[:, [harmless]]
    usual = float(targets[: lessons.ordinary, list(task.harmful)].amax(dim=1).quantile(0.25))
    torch.manual_seed(seed)
    is_first = isinstance(inputs, Tensor)
    width = (inputs if isinstance(inputs, Tensor) else inputs[lessons.rows[0]]).shape[1]
    layers = _new_layers(width, targets, with_floor=is_first)
    read_out = ReadOut(layers.state_dict(keep_vars=True))

    def units_of(chosen: Tensor, dropout: float = 0) -> tuple[Tensor, list[int]]:
        rows = [lessons.rows[index] for index in chosen.tolist()]
        if not isinstance(inputs, Tensor):
            return read_out.units(torch.cat([inputs[row] for row in rows]).float()), [*map(len, rows)]
        distinct, places = torch.tensor([*chain.from_iterable(rows)]).unique(return_inverse=True)
        units = functional.dropout(read_out.units(inputs.index_select(0, distinct)), dropout)
        return functional.embedding(places, units), [*map(len, rows)]

    def backward(_: int) -> None:
        chosen = torch.randint(len(targets), (_ROWS_A_STEP,))
        tokens, wanted = units_of(chosen, _WORD_DROPOUT), targets[chosen]
        estimates = read_out.logits(read_out.features(*tokens))
        loss = _loss(estimates, wanted, task) + _RANKING_WEIGHT * _ranking_loss(estimates, wanted, task, usual)
        (loss + _FLOOR_WEIGHT * _loss(read_out.floor(*tokens), wanted, task) if is_first else loss).backward()

    descend(
        layers,
        backward,
        title="Fitting a stage of the screen",
        steps=_EPOCHS * len(targets) // _ROWS_A_STEP + 1,
        learning_rate=_LEARNING_RATE,
        seed=seed,
        checkpoints=checkpoints,
        boosts={},
        weight_decay=_WEIGHT_DECAY,
    )
    with torch.no_grad():
        ordinary = torch.arange(lessons.ordinary).split(_ROWS_AT_ONCE)
        clean = torch.cat([read_out.features(*units_of(chosen)) for chosen in ordinary])
        weights: Named = layers.state_dict()
        if isinstance(inputs, Tensor):
            weights["floor.bias"].sub_(_FLOOR_MARGIN)
            weights = tabled(weights, read_out.units(inputs).numpy())
    return weights, fit_density(clean, FLOW, seed, checkpoints)


def _new_layers(width: int, targets: Tensor, *, with_floor: bool) -> nn.ModuleDict:
    """A read-out of inputs of this `width` near the median of the `targets`. A logit that is always 0 stays so."""
    last, floor = (nn.Linear(WIDTH, targets.shape[1]) for _ in range(2))
    for layer in last, floor:
        layer.weight.data.mul_(targets.any(dim=0)[:, None])
        layer.bias.data.copy_(targets.median(dim=0).values)
    head = nn.ModuleDict({"0": nn.Linear(2 * WIDTH, WIDTH), "2": last})
    tokens, context = nn.Linear(width, WIDTH), nn.Linear(3 * WIDTH, WIDTH)
    return nn.ModuleDict(
        {"tokens": tokens, "context": context, "head": head} | ({"floor": floor} if with_floor else {})
    )


def _loss(estimates: Tensor, targets: Tensor, task: Task) -> Tensor:
    """A regression on the logits, since a cross-entropy would blur harmless passages together.

    Errors count for more in a row's strongest harmful label, and where its harm is underrated.
    """
    estimated, wanted = (values[:, list(task.harmful)].amax(dim=1) for values in (estimates, targets))
    weights = torch.where(estimated < wanted, 1 + (_MISS_WEIGHT - 1) * (wanted + 2).sigmoid(), 1.0)
    errors = functional.smooth_l1_loss(estimated, wanted, reduction="none")
    return (weights * errors).mean() + functional.smooth_l1_loss(estimates, targets)


def _ranking_loss(estimates: Tensor, targets: Tensor, task: Task, usual: float) -> Tensor:
    """Errors near the `usual` logit of a harmless text, so that early verdicts rank texts as the model does."""
    strongest = (values[:, list(task.harmful)].amax(dim=1) for values in (estimates, targets))
    estimated, wanted = (((values - usual) / _FINE_SCALE).asinh() for values in strongest)
    return functional.smooth_l1_loss(estimated, wanted)
