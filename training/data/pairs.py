from typing import Any

from mc2f.training.attacks import pairs
from mc2f.training.attacks.pairs import Budget, export_pairs, make_pairs, successes  # noqa: F401
from mc2f.training.data.pair_attack import Judged


def add_harder_pairs(found: Any, attack: Any, judge: Any, examples: Any, checkpoints: Any) -> Any:
    return pairs.add_harder_pairs(found, attack, Judged(judge.__self__), examples, checkpoints)
