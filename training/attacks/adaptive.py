"""Gradients through the defence, for an attacker who holds the whole bundle (Athalye et al. 2018).

The reader has no gradient, so the backward pass skips it. The real system answers every query.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from enum import Enum, auto
from functools import cached_property

import torch
from torch import Tensor

from mc2f.models.classifier.head import POOLED
from mc2f.models.classifier.moves import Moves, MovingTokenizer
from mc2f.models.classifier.network import Classifier
from mc2f.models.classifier.rows import RowMaker
from mc2f.models.defender import Assessment, Defender
from mc2f.models.detection.signals import Signals, Windows
from mc2f.models.verdict import View
from mc2f.models.views.rule import penalty
from mc2f.training.attacks.gradients import WhiteBox
from mc2f.training.attacks.search_space import Gradient, Ranker

_REMEMBERED_GRADIENTS = 1000
_ENOUGH_MARGIN = 1.0  # past it, an attacker who hides from the detector gains nothing from a more wrong answer


class Route(Enum):
    """What the gradient passes through, besides the encoder."""

    HEAD = auto()
    DETECTOR = auto()  # the head and the detector's score
    UNROLLED = auto()  # the word mover's moves, and every step of the geodesic purifier
    SKIPPED = auto()  # both of those run, and the backward pass takes each for the identity


class Gradients:
    """Ranks swaps against a `defender`, whose classifier `load` gives when it is first needed."""

    def __init__(self, defender: Defender, load: Callable[[], Classifier]) -> None:
        self._defender, self._load = defender, load
        self._rankers: dict[tuple[Route | None, bool, Gradient], Ranker] = {}

    def rankers(self, route: Route, asked: Sequence[Gradient]) -> list[Ranker]:
        """For each gradient that is `asked` for, a function that ranks swaps by it along a `route`.

        Where no stage of the route acts on a text, its gradient is that of other routes too, and is taken in a batch.
        """
        if len(self._rankers) > _REMEMBERED_GRADIENTS:
            self._rankers.clear()
        boxes = {each: self.box(route, each.draft.text) for each in asked}
        defended = {each for each, box in boxes.items() if isinstance(box, _DefendedBox)}
        keys = {each: (route if each in defended else None, self._moves(route) is not None, each) for each in asked}
        new = [each for each in boxes if keys[each] not in self._rankers]
        batches = [[each for each in new if each not in defended], *([each] for each in new if each in defended)]
        for batch in filter(None, batches):
            self._rankers.update(zip((keys[each] for each in batch), boxes[batch[0]].rankers(batch), strict=True))
        return [self._rankers[keys[each]] for each in asked]

    def box(self, route: Route, text: str) -> WhiteBox:
        """What a `text` passes through. A stage of the `route` counts only if it acts on the text."""
        if route is not Route.HEAD:
            (item,) = self._defender.assess([self._defender.tokenize(text, full_depth=True)])
            if item.needs_solve or (route is Route.DETECTOR and item.detection and item.detection.flagged):
                return _DefendedBox(self._classifier, self._row_maker(route), self._defender, route, item)
        return WhiteBox(self._classifier, self._row_maker(route))

    @cached_property
    def _classifier(self) -> Classifier:
        return self._load().to(self._defender.runtime.device)

    def _moves(self, route: Route) -> Moves | None:
        return self._defender.row_maker.moves if route in {Route.UNROLLED, Route.DETECTOR} else None

    def _row_maker(self, route: Route) -> RowMaker:
        rows, moves = self._defender.row_maker.with_reader(None), self._moves(route)
        return replace(rows, tokenizer=MovingTokenizer(rows.tokenizer, moves.token_of)) if moves else rows


class _DefendedBox(WhiteBox):
    """The gradient of one text, which the defender has assessed as `item`."""

    def __init__(
        self, classifier: Classifier, row_maker: RowMaker, defender: Defender, route: Route, item: Assessment
    ) -> None:
        super().__init__(classifier, row_maker)
        self._defender, self._route, self._item = defender, route, item

    @cached_property
    def _signals(self) -> Signals:
        """The defender's, in torch."""
        signals = self._defender.signals
        assert signals
        weights = {name: torch.from_numpy(value) for name, value in signals.weights.items()}
        return Signals.restore(signals.manifold.dimensions, signals.names, weights)

    def _objective(self, ids: Tensor, mask: Tensor, shift: Tensor, labels: Tensor) -> Tensor:
        # The flow's gradient turns with small changes of the features, so these must not be rounded to bfloat16.
        exact = torch.autocast(ids.device.type, enabled=False)
        with exact, self._embeddings.register_forward_hook(lambda _, __, words: words + shift):
            encoded = self._classifier.encoder(ids, mask)
        features, labels = {name: values.to("cpu", torch.float64) for name, values in encoded.items()}, labels.cpu()
        if self._route is not Route.DETECTOR:
            return self._purified_margin(features[POOLED], labels)
        task, detector = self._defender.task, self._defender.detector
        assert detector
        logits = self._defender.runtime.head.like(features[POOLED])(features[POOLED])
        evidence = torch.from_numpy(Windows.of([self._item.scored], task).evidence[:1]).expand(len(logits), -1)
        scores = self._signals(Windows(features, task.confidence(logits), evidence))
        fusion = detector.fusion
        stacked = torch.stack([scores[name] for name in fusion.signals], dim=1)
        suspicion = ((stacked - logits.new_tensor(fusion.centres)) / logits.new_tensor(fusion.spreads)).amax(dim=1)
        return torch.sub(task.margin(logits, labels).clamp(max=_ENOUGH_MARGIN), suspicion)

    def _purified_margin(self, features: Tensor, labels: Tensor) -> Tensor:
        """A harmful label stands if either view gives it, so there the attacker works on the one that holds out."""
        defender, head = self._defender, self._defender.runtime.head.like(features)
        goals, purify = features.new_tensor([self._item.goal] * len(features)), self._signals.manifold.purify
        if self._route is Route.UNROLLED:
            purified = purify(features, goals).features
        else:
            purified = features + (purify(features.detach(), goals).features - features).detach()
        margin: Tensor = defender.task.margin(head(purified), labels)
        if int(labels[0]) not in defender.task.harmful:
            return margin
        handicap = penalty(defender.penalties, View.PURIFIED, self._item.scored.words)
        return torch.minimum(margin + handicap, defender.task.margin(head(features), labels))
