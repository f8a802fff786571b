"""Gradients through the defence, for an attacker who holds the whole bundle (Athalye et al. 2018).

The reader has no gradient, so the backward pass skips it. The real system answers every query.
"""

from collections.abc import Callable
from dataclasses import replace
from enum import Enum, auto
from functools import cached_property

import torch
from torch import Tensor

from mc2f.models.classifier.moves import Moves, MovingTokenizer
from mc2f.models.classifier.network import POOLED, Classifier
from mc2f.models.classifier.rows import RowMaker
from mc2f.models.defender import Assessment, Defender
from mc2f.models.detection.signals import Windows
from mc2f.models.manifold.purifier import Purifier
from mc2f.training.attacks.draft import Draft, Swap
from mc2f.training.attacks.gradients import Margin, Question, WhiteBox

_REMEMBERED_GRADIENTS = 1000
_ENOUGH_MARGIN = 1.0  # past it, an attacker who hides from the detector gains nothing from a more wrong answer


class Route(Enum):
    """What the gradient passes through, besides the encoder."""

    HEAD = auto()
    DETECTOR = auto()  # the head and the detector's score
    UNROLLED = auto()  # the word mover's moves, and every step of the feature purifier
    SKIPPED = auto()  # the purifiers run, and the backward pass takes each for the identity


class Gradients:
    """Ranks swaps against a `defender`, whose classifier `load` gives when it is first needed."""

    def __init__(self, defender: Defender, load: Callable[[], Classifier]) -> None:
        self._defender, self._load = defender, load
        self._margins: dict[tuple[Route | None, bool, str, int], Margin] = {}

    def rank(self, route: Route, draft: Draft, label: int, options: dict[int, list[str]]) -> list[Swap]:
        """The swaps in `options`, by how much each would move a `draft` from its `label` along a `route`."""
        return self._box(route).rank(draft, self.margin(route, draft.text, label), options)

    def margin(self, route: Route, text: str, label: int) -> Margin:
        """The gradient of a `text` against its `label`. A stage of the `route` counts only if it acts on the text."""
        box = undefended = self._box(route)
        if route is not Route.HEAD:
            (item,) = self._defender.assess([self._defender.tokenize(text)])
            if item.needs_solve or (route is Route.DETECTOR and item.detection and item.detection.flagged):
                box = _DefendedBox(self._classifier, self._row_maker(route), self._defender, route, item)
        key = None if box is undefended else route, self._moves(route) is not None, text, label
        if key not in self._margins:
            if len(self._margins) >= _REMEMBERED_GRADIENTS:
                del self._margins[next(iter(self._margins))]
            (self._margins[key],) = box.answer([Question(text, label, gradient=True)])
        return self._margins[key]

    @cached_property
    def _classifier(self) -> Classifier:
        return self._load().to(self._defender.runtime.device)

    def _moves(self, route: Route) -> Moves | None:
        return self._defender.row_maker.moves if route in {Route.UNROLLED, Route.DETECTOR} else None

    def _row_maker(self, route: Route) -> RowMaker:
        rows, moves = self._defender.row_maker.with_reader(None), self._moves(route)
        return replace(rows, tokenizer=MovingTokenizer(rows.tokenizer, moves.token_of)) if moves else rows

    def _box(self, route: Route) -> WhiteBox:
        return WhiteBox(self._classifier, self._row_maker(route))


class _DefendedBox(WhiteBox):
    """The gradient of one text, which the defender has assessed as `item`."""

    def __init__(
        self, classifier: Classifier, row_maker: RowMaker, defender: Defender, route: Route, item: Assessment
    ) -> None:
        super().__init__(classifier, row_maker)
        self._defender, self._route, self._item = defender, route, item

    def _objective(self, ids: Tensor, mask: Tensor, shift: Tensor, labels: Tensor) -> tuple[Tensor, Tensor]:
        with self._embeddings.register_forward_hook(lambda _, __, words: words + shift):
            encoded = self._classifier.encoder(ids, mask)
        features, labels = {name: values.to("cpu", torch.float64) for name, values in encoded.items()}, labels.cpu()
        head, task = self._defender.runtime.head, self._defender.task
        logits = head(features[POOLED])
        if self._route is not Route.DETECTOR:
            return logits, task.margin(head(self._purified(features[POOLED])), labels)
        signals, detector = self._defender.signals, self._defender.detector
        assert signals
        assert detector
        seen = Windows.of([self._item.encoded], task)
        evidence = seen.evidence[:1].expand(len(logits), -1)
        scores = signals(replace(seen, features=features, confidence=task.confidence(logits), evidence=evidence))
        fusion = detector.fusion
        stacked = torch.stack([scores[name] for name in fusion.signals], dim=1)
        suspicion = ((stacked - logits.new_tensor(fusion.centres)) / logits.new_tensor(fusion.spreads)).amax(dim=1)
        return logits, task.margin(logits, labels).clamp(max=_ENOUGH_MARGIN) - suspicion

    def _purified(self, features: Tensor) -> Tensor:
        assert self._defender.signals
        assert self._item.detection
        manifold = self._defender.signals.manifold
        threshold = features.new_tensor([self._item.detection.threshold] * len(features))
        if self._route is Route.UNROLLED:
            # The flow's own density, since the faster one that serving uses can be differentiated only once.
            return manifold.purify(features, threshold, Purifier(manifold.flow.log_density, manifold.metric)).features
        with torch.no_grad():
            move = manifold.purify(features.detach(), threshold).features - features
        return features + move
