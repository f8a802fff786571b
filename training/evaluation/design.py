"""What the user asks an evaluation to do."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from mc2f.common.checkpoints import digest
from mc2f.common.errors import UserError
from mc2f.tables import Dataset
from mc2f.training.attacks.catalogue import check_known
from mc2f.training.attacks.driver import Rules
from mc2f.training.attacks.search_space import Attack
from mc2f.training.evaluation import suites
from mc2f.training.evaluation.sample import Sample
from mc2f.training.evaluation.suites import Suite

RULES_ONLY = "rules"


@dataclass(frozen=True)
class Files:
    """The labelled `data`, and attacked texts from elsewhere under their files' names."""

    data: Dataset
    replays: Mapping[str, Dataset] = field(default_factory=dict)
    pairs: Mapping[str, Dataset] = field(default_factory=dict)


@dataclass(frozen=True)
class Design:
    """The flags of `mc2f evaluate`. A `limit` of None attacks every text, or as many as the `minutes` allow.

    `table` is a hash of the synonym table if one was given. `helpers` and `judge` name the language models.
    """

    suite: Suite = Suite.QUICK
    attacks: Sequence[str] = ()
    rules: Rules = field(default_factory=Rules)
    limit: int | None = 200
    attack_classes: Sequence[str] = ()
    label_map: Mapping[str, str] = field(default_factory=dict)
    table: str | None = None
    helpers: Mapping[str, str] = field(default_factory=dict)
    unseen: bool = False
    judge: str = RULES_ONLY
    minutes: float | None = None
    max_words: int | None = None

    def chosen(self, attacks: Mapping[str, Attack], has_weights: bool) -> list[str]:
        """The names of those `attacks` that run. A server `has_weights` that we cannot see."""
        check_known(self.attacks, attacks)
        if suites.WHITE_BOX in self.attacks and not has_weights:
            raise UserError(f"{suites.WHITE_BOX} needs the weights; give it --bundle or --classifier in place of --url")
        # The scores of a server may be anything, so some search must do without them.
        blind = () if has_weights else (suites.LABELS_ONLY,)
        usual = attacks if self.suite is Suite.FULL else (*suites.QUICK_ATTACKS, *blind, *suites.OTHER_ATTACKERS)
        names = dict.fromkeys([suites.ALWAYS, *(self.attacks or usual)])
        return [name for name in names if has_weights or name != suites.WHITE_BOX]

    def setup(self, sample: Sample, names: Sequence[str]) -> str:
        """A hash that two reports share if they attacked the same `sample` with the same `names`.

        Stored reports hold it, so it stays as it is. It leaves out the attacks that the suites gained later; the gate
        compares two reports on the attacks of the older one.
        """
        named = [name for name in names if self.attacks or name not in suites.OTHER_ATTACKERS]
        return digest((sample.examples, sample.places, named, self.suite, self.rules, self.table, self.helpers))
