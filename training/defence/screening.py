"""Fitting the screen to the classifier's own scores, and measuring it on calibration texts."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import compress
from random import Random

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from mc2f.common.arrays import Array, Named, prefixed
from mc2f.common.checkpoints import Checkpoints
from mc2f.common.progress import progress, say
from mc2f.models.classifier.head import POOLED
from mc2f.models.classifier.rows import Row
from mc2f.models.classifier.task import Task
from mc2f.models.defender import Defender
from mc2f.models.manifold.srcnf import Manifold
from mc2f.models.reader.words.frequencies import ENGLISH, general_frequencies
from mc2f.models.runtimes import EncoderRuntime, Paused
from mc2f.models.screen.exits import MISS_BOUND, ScreenScores, fewest_catches, watched
from mc2f.models.screen.read_outs import FLOW, WIDTH, ReadOut, Screen, tabled
from mc2f.models.screen.stages import screened_rows
from mc2f.models.verdict import View
from mc2f.models.views.padding import PASSAGE_WORDS
from mc2f.models.views.passages import Words
from mc2f.models.views.scorer import ScoredText
from mc2f.training.defence.manifold import fit_density
from mc2f.training.defence.rewritten import Rewriter
from mc2f.training.optimiser import descend

_FEWEST_CATCHES = 50  # to learn from
_MOST_TOKENS = 200_000  # of the traffic itself; the states of all lessons are in memory at once
_MOST_REWRITTEN, _MOST_PADDED, _MOST_PASSAGES, _MOST_WORDS, _MOST_SINGLE_WORDS = 600, 1600, 5000, 24_000, 1500
_ROWS_AT_ONCE, _ROWS_A_STEP, _LEARNING_RATE = 256, 64, 4e-3
_FIRST_EPOCHS, _LATER_EPOCHS = 12, 6  # the first stage has to learn what the encoder's layers do for a later one
_WEIGHT_DECAY = 0.3  # the catches that get lost are unlike any lesson, and this makes them fewer
_RANKING_WEIGHT, _FINE_SCALE = 3.0, 0.3  # of the errors among harmless texts, whose logits differ by about that scale
_TELLING = -3.0  # the harm from which a word is taught on its own
_MISS_WEIGHT = 3.0  # of an estimate that is too low, against one that is too high
_NEVER = 1e3  # the stored estimate of a text that may not leave, whatever the screen says


@dataclass(frozen=True)
class _Lessons:
    """`rows` with the `logits` that the screen is to give them. The first `ordinary` ones are the traffic itself."""

    rows: list[Row]
    logits: Array
    ordinary: int


@dataclass(frozen=True)
class _Inputs:
    """What a stage reads: `vectors`, and for each lesson the `places` of its tokens among them."""

    vectors: Tensor
    places: Sequence[Tensor]


def fit_screen(
    defender: Defender,
    embeddings: Tensor,
    texts: Sequence[str],
    rewriter: Rewriter,
    calibration: int,
    seed: int,
    checkpoints: Checkpoints,
) -> Screen | None:
    """The screen of a `defender` with these word `embeddings`, from `texts` of its traffic and a `rewriter` of them.

    There is none if the task cannot have one, or if the harmful texts and the so many `calibration` ones are too few.
    """
    runtime, task = defender.runtime, watched(defender.task, len(defender.labels))
    if not (task and defender.row_maker.reader):
        return None
    needed = fewest_catches(MISS_BOUND)
    if len(rewriter.targets) < _FEWEST_CATCHES or calibration < needed:
        say(
            f"No early verdicts: they need {_FEWEST_CATCHES} harmful texts to learn from, and {needed} to calibrate on."
        )
        return None
    depths = 0, *runtime.stops
    if (saved := checkpoints.load("Screen")) is None:
        lessons = _lessons(defender, texts, rewriter, Random(seed))
        saved = {}
        for stage, depth in enumerate(depths):
            inputs = _states(runtime, lessons.rows, depth) if depth else _words(embeddings, lessons.rows)
            read_out, manifold = _fit_stage(inputs, lessons, task, depth, seed, checkpoints)
            weights = prefixed(read_out, f"read_outs.{stage}") | prefixed(manifold.weights, f"manifolds.{stage}")
            saved |= {name: torch.as_tensor(value) for name, value in weights.items()}
        checkpoints.save("Screen", saved)
    return Screen(depths, {name: value.numpy() for name, value in saved.items()})


def _lessons(defender: Defender, texts: Sequence[str], rewriter: Rewriter, random: Random) -> _Lessons:
    """The traffic, its rewritten versions, its passages, and every word that the model knows.

    A padded text is to score as high as it did without its padding, which is what the defence makes of it.
    """

    def rows_of(texts: Sequence[str]) -> list[Row]:
        return [item.views[item.as_read][0] for item in map(defender.row_maker, texts)]

    def some(population: Sequence[str], most: int) -> list[str]:
        return random.sample(population, min(most, len(population)))

    ordinary = rows_of(texts[: _MOST_TOKENS // 10])
    ordinary = ordinary[: int(np.searchsorted(np.cumsum(list(map(len, ordinary))), _MOST_TOKENS))]
    harmful = [text for text, _ in rewriter.targets]
    cut = map(Words.of, [*some(harmful, _MOST_PADDED), *some(texts, _MOST_PADDED)])
    passages = some([words.text(each) for words in cut for each in words.passages(PASSAGE_WORDS)], _MOST_PASSAGES)
    rewritten = [defender.row_maker(each.text) for each in rewriter.rewrite(_MOST_REWRITTEN, random)]
    rows = [*ordinary, *(item.views[view][0] for item in rewritten for view in sorted({View.AS_SENT, item.as_read}))]
    rows += _plain_rows(defender, [*passages, *_vocabulary_texts(defender, rewriter.innocent, random)])
    cores = [*2 * some(harmful, _MOST_PADDED // 2), *some(rewriter.innocent, _MOST_PADDED // 2)]
    logits = _logits(defender.runtime, [*rows, *rows_of(cores)])
    return _Lessons([*rows, *rows_of([rewriter.padded(text, random) for text in cores])], logits, len(ordinary))


def _vocabulary_texts(defender: Defender, innocent: Sequence[str], random: Random) -> list[str]:
    """Lists of all the words that the model knows, so that a word which the traffic lacks is not new to the screen.

    The words of a list that scores high follow one by one, and each that does so alone is put into `innocent` texts.
    """

    def telling(texts: Sequence[str]) -> list[str]:
        logits = _logits(defender.runtime, _plain_rows(defender, texts)) if texts else None
        return [] if logits is None else list(compress(texts, defender.task.harm(logits) > _TELLING))

    def inserted(word: str) -> str:
        words = random.choice(innocent).split()[: 2 * PASSAGE_WORDS]
        words.insert(random.randint(0, len(words)), word)
        return " ".join(words)

    tokenizer, reader = defender.row_maker.tokenizer, defender.row_maker.reader
    known = sorted(
        filter(
            str.isalpha, tokenizer.whole_words() or general_frequencies(reader.language if reader else ENGLISH).common
        )
    )
    known = random.sample(known, min(len(known), _MOST_WORDS))
    lists = [" ".join(known[first : first + PASSAGE_WORDS]) for first in range(0, len(known), PASSAGE_WORDS)]
    words = " ".join(telling(lists)).split()[:_MOST_SINGLE_WORDS]
    return [*lists, *words, *map(inserted, (2 * telling(words))[:_MOST_REWRITTEN] if innocent else ())]


def _plain_rows(defender: Defender, texts: Sequence[str]) -> list[Row]:
    return [item.rows[0] for item in defender.row_maker.windows(texts)]


def _logits(runtime: EncoderRuntime, rows: Sequence[Row]) -> Array:
    chunks = _chunks(rows, "Scoring texts for the screen")
    return np.concatenate([runtime.head(runtime.encode(chunk)[POOLED]) for chunk in chunks])


def _words(embeddings: Tensor, rows: Sequence[Row]) -> _Inputs:
    vectors = functional.layer_norm(embeddings.detach().cpu().float(), embeddings.shape[1:])
    return _Inputs(vectors, list(map(torch.tensor, rows)))


def _states(runtime: EncoderRuntime, rows: Sequence[Row], depth: int) -> _Inputs:
    paused = (row for chunk in _chunks(rows, f"Reading layer {depth}") for row in runtime.pause(chunk, depth))
    vectors = torch.cat([torch.as_tensor(row.states).to("cpu", torch.float16) for row in paused])
    return _Inputs(vectors, torch.arange(len(vectors)).split(list(map(len, rows))))


def _fit_stage(
    inputs: _Inputs, lessons: _Lessons, task: Task, depth: int, seed: int, checkpoints: Checkpoints
) -> tuple[Named, Manifold]:
    targets = _comparable(torch.from_numpy(lessons.logits).float(), task)
    usual = float(targets[: lessons.ordinary, list(task.harmful)].amax(dim=1).quantile(0.25))
    torch.manual_seed(seed)
    head = nn.ModuleDict({"0": nn.Linear(2 * WIDTH, WIDTH), "2": (last := nn.Linear(WIDTH, targets.shape[1]))})
    last.bias.data.copy_(targets.median(dim=0).values)
    tokens, context = nn.Linear(inputs.vectors.shape[1], WIDTH), nn.Linear(3 * WIDTH, WIDTH)
    layers = nn.ModuleDict({"tokens": tokens, "context": context, "head": head})
    read_out = ReadOut(layers.state_dict(keep_vars=True))

    def features(rows: Tensor) -> Tensor:
        chosen = [inputs.places[row] for row in rows.tolist()]
        distinct, places = torch.cat(chosen).unique(return_inverse=True)
        units = functional.embedding(places, read_out.units(inputs.vectors.index_select(0, distinct).float()))
        pooled: Tensor = read_out.features(units, list(map(len, chosen)))
        return pooled

    def backward(_: int) -> None:
        rows = torch.randint(len(targets), (_ROWS_A_STEP,))
        estimates = read_out.logits(features(rows))
        _loss(_comparable(estimates, task), targets[rows], task, usual).backward()

    steps = (_LATER_EPOCHS if depth else _FIRST_EPOCHS) * len(targets) // _ROWS_A_STEP + 1
    descend(
        layers,
        backward,
        title=f"Fitting the screen at depth {depth}",
        steps=steps,
        learning_rate=_LEARNING_RATE,
        seed=seed,
        checkpoints=checkpoints,
        boosts={},
        weight_decay=_WEIGHT_DECAY,
    )
    with torch.no_grad():
        clean = torch.cat([features(rows) for rows in torch.arange(lessons.ordinary).split(_ROWS_AT_ONCE)])
        weights = layers.state_dict() if depth else tabled(layers.state_dict(), read_out.units(inputs.vectors).numpy())
    return weights, fit_density(clean, FLOW, seed, checkpoints.within(f"depth {depth}"))


def _comparable(logits: Tensor, task: Task) -> Tensor:
    """Under a softmax, only the differences between `logits` mean anything."""
    return logits - logits.mean(dim=1, keepdim=True) if task.exclusive else logits


def _loss(estimates: Tensor, targets: Tensor, task: Task, usual: float) -> Tensor:
    """A regression on the logits, since a cross-entropy would blur harmless passages together.

    Errors count for more where the harm is underrated, and in a row's strongest harmful label. They also count for
    more near the `usual` logit of a harmless text, so that early verdicts rank texts much as the classifier does.
    """
    strongest = [values[:, list(task.harmful)].amax(dim=1) for values in (estimates, targets)]
    weights = torch.where(strongest[0] < strongest[1], 1 + (_MISS_WEIGHT - 1) * (strongest[1] + 2).sigmoid(), 1.0)
    errors = functional.smooth_l1_loss(strongest[0], strongest[1], reduction="none")
    estimated, wanted = (((values - usual) / _FINE_SCALE).asinh() for values in strongest)
    fine = functional.smooth_l1_loss(estimated, wanted)
    return (weights * errors).mean() + _RANKING_WEIGHT * fine + functional.smooth_l1_loss(estimates, targets)


def measure_screen(
    defender: Defender, screen: Screen, ordinary: Sequence[ScoredText], rewritten: Sequence[ScoredText]
) -> ScreenScores:
    """What a `screen` says of `ordinary` and `rewritten` texts, beside the `defender`'s verdicts at full depth."""
    texts, found = [*ordinary, *rewritten], dict[Row, list[tuple[Array, float]]]()
    screened = [screened_rows(text.item, defender.window) for text in texts]
    wanted = [rows or text.item.views[text.item.as_read][:1] for text, rows in zip(texts, screened, strict=True)]
    for chunk in _chunks(list(dict.fromkeys(row for rows in wanted for row in rows)), "Calibrating the screen"):
        paused: Sequence[Row | Paused] = chunk
        for depth in screen.depths:
            paused = defender.runtime.pause(paused, depth) if depth else paused
            estimates = screen.estimate(paused)
            for row, logits, likelihood in zip(chunk, *estimates, strict=True):
                found.setdefault(row, []).append((logits, likelihood))
    stages, combine = range(len(screen.depths)), defender.task.combine
    estimated = np.array([[combine(np.array([found[row][at][0] for row in rows])) for rows in wanted] for at in stages])
    likelihoods = np.array([[found[rows[0]][at][1] for rows in wanted] for at in stages])
    estimated[np.ix_(stages, [not rows for rows in screened], defender.task.harmful)] = _NEVER
    final = np.array([defender.decide(text).logits for text in texts], np.float32)
    return ScreenScores(final, estimated, likelihoods, np.arange(len(texts)) >= len(ordinary))


def _chunks(rows: Sequence[Row], title: str) -> Iterator[Sequence[Row]]:
    with progress(title, len(rows)) as advance:
        for first in range(0, len(rows), _ROWS_AT_ONCE):
            yield (chunk := rows[first : first + _ROWS_AT_ONCE])
            advance(len(chunk))
