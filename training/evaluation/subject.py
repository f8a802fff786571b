"""What is being evaluated: a classifier without its defence, with it, or both."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from functools import partial
from typing import Any, Self

from mc2f.common.errors import UserError
from mc2f.models.bundle.unfitted import Unfitted
from mc2f.models.classifier.network import Classifier
from mc2f.models.defender import Defender
from mc2f.models.options import ModelSpec
from mc2f.training.attacks.adaptive import Gradients
from mc2f.training.attacks.driver import Target
from mc2f.training.attacks.probing import Forum, LocalForum
from mc2f.training.attacks.targets import LocalTarget, Narrowed, ScreenGuide, local_targets
from mc2f.training.evaluation.remote import RemoteTarget
from mc2f.training.evaluation.suites import DEFENDED, UNDEFENDED

_TOLD_BY_A_SERVER = ("fingerprint", "fpr", "runtime", "device", "precision", "on_flag", "harmful", "expose")


@dataclass(frozen=True)
class Subject:
    """`systems` holds the undefended one, the defended one or both, and `about` describes them for the report.

    A model in this process also has its `defender` and its `gradients`. Its systems remember the rows that they have
    encoded, so `uncached` has them again without that memory. `forum` opens the defended system with its history, and
    `screen` guides a search at its early verdicts.
    """

    labels: tuple[str, ...]
    systems: Mapping[str, Target]
    about: dict[str, Any] = field(default_factory=dict)
    exclusive: bool = True
    defender: Defender | None = None
    gradients: Gradients | None = None
    uncached: Mapping[str, Target] = field(default_factory=dict)
    forum: Callable[[], Forum] | None = None
    screen: ScreenGuide | None = None

    @classmethod
    def local(cls, spec: ModelSpec) -> Self:
        """The bundle or classifier that `spec` describes."""
        defender = Defender.open(spec)
        (bare, defended), runtime = local_targets(defender), defender.runtime
        about: dict[str, Any] = {"name": defender.name, "fingerprint": defender.fingerprint, "fpr": defender.fpr}
        about |= {"task": defender.task_name, "runtime": runtime.name, "device": runtime.device}
        about |= {"precision": runtime.precision, "harmful": defender.harmful, **asdict(defender.policy)}
        if defender.bundle and (training := defender.bundle.manifest.training) and training.recipe != "none":
            about["trained_from"] = defender.bundle.manifest.classifier.base

        def load() -> Classifier:
            model = defender.bundle or Unfitted.open(spec.classifier or "", spec.revision, spec.task, {})
            return model.weights.load()

        systems = {UNDEFENDED: bare, DEFENDED: defended} if defended else {UNDEFENDED: bare}
        uncached = {name: LocalTarget(replace(each.defender, runtime=runtime)) for name, each in systems.items()}
        shared = (defended or bare).defender
        subject = cls(shared.labels, systems, about, shared.task.exclusive, shared, Gradients(shared, load), uncached)
        forum = partial(LocalForum, defended) if defended else None
        return replace(subject, forum=forum, screen=ScreenGuide(shared) if shared.exits else None)

    @classmethod
    def remote(
        cls, url: str, guide: str | None, key: str | None, labels: Sequence[str], text: str, task: str | None
    ) -> Self:
        """The server at `url`, which gets the API `key`. It counts as defended if its reply to a `text` holds a
        detection, or if it has a `guide`. The `labels` and the `task` describe a server that has no `/info`.
        """
        target = RemoteTarget(url, key, labels, task)
        target.ask([text])
        systems = {DEFENDED if target.defended or guide else UNDEFENDED: target}
        if guide:
            systems = {UNDEFENDED: RemoteTarget(guide, key, labels, task), **systems}
            if systems[UNDEFENDED].labels != target.labels:
                raise UserError("--guide has other classes than --url; serve the same bundle there with --no-defence")
        about = {"name": target.name} | {
            key: target.info.get(key) for key in (*_TOLD_BY_A_SERVER, "task", "thresholds")
        }
        return cls(target.labels, systems, about, target.exclusive, forum=(lambda: target) if target.defended else None)

    def scoring(self, labels: Collection[int]) -> Self:
        """This subject as if its head had only these `labels`."""
        if self.exclusive:
            return self
        systems, uncached = (
            {name: Narrowed(target, labels) for name, target in targets.items()}
            for targets in (self.systems, self.uncached)
        )
        return replace(self, systems=systems, uncached=uncached)

    def afresh(self, system: str) -> Target:
        """A `system` that really runs for every text that it is asked."""
        return self.uncached.get(system, self.systems[system])

    @property
    def harmful(self) -> list[int]:
        return [self.labels.index(label) for label in self.about.get("harmful") or ()]

    @property
    def fitted(self) -> bool:
        """Whether the defence may have a detector with p-values. A server that does not say so may have one."""
        return self.about.get("fpr") is not None or not self.about.get("fingerprint")
