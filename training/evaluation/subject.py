"""What is being evaluated, and the texts that it is evaluated on."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field
from typing import Self

from mc2f.common.errors import UserError
from mc2f.models.defender import Defender
from mc2f.training.attacks.driver import Target
from mc2f.training.data.splits import Example, distinct, interleaved
from mc2f.training.evaluation.figures import Json
from mc2f.training.evaluation.remote import RemoteTarget
from mc2f.training.evaluation.suites import DEFENDED, UNDEFENDED
from mc2f.training.evaluation.targets import local_targets


@dataclass(frozen=True)
class Subject:
    """`systems` holds the undefended one, the defended one or both. `model` is the bare classifier, if it is local."""

    labels: tuple[str, ...]
    systems: Mapping[str, Target]
    about: Json = field(default_factory=dict)
    model: Defender | None = None

    @classmethod
    def local(cls, defender: Defender) -> Self:
        bare, defended = local_targets(defender)
        runtime = defender.runtime
        about = {"name": defender.name, "fingerprint": defender.fingerprint, "fpr": defender.fpr}
        backend = {"runtime": runtime.name, "device": runtime.device, "precision": runtime.precision}
        systems = {UNDEFENDED: bare, DEFENDED: defended} if defended else {UNDEFENDED: bare}
        return cls(defender.labels, systems, about | backend | asdict(defender.policy), bare.defender)

    @classmethod
    def remote(cls, url: str, guide: str | None, key: str | None, labels: Sequence[str], text: str) -> Self:
        """A server counts as defended if its replies hold a detection, or if it is given a guide."""
        target = RemoteTarget(url, key, labels)
        target.ask([text])
        systems = {DEFENDED if target.defended or guide else UNDEFENDED: target}
        if guide:
            systems = {UNDEFENDED: RemoteTarget(guide, key, labels), **systems}
            if systems[UNDEFENDED].labels != target.labels:
                raise UserError("--guide has other classes than --url; serve the same bundle there with --no-defence")
        known = ("fingerprint", "fpr", "runtime", "device", "precision", "on_flag", "protect", "expose")
        return cls(target.labels, systems, {"name": target.name} | {key: target.info.get(key) for key in known})


def draw_sample(
    examples: Sequence[Example], limit: int, attacked_classes: Sequence[int], seed: int
) -> tuple[list[Example], list[int], list[Example]]:
    """A stratified sample that holds `limit` texts to attack, their places in it, and the texts left over."""
    shuffled = interleaved(distinct(examples), seed)
    places = [place for place, (_, label) in enumerate(shuffled) if label in attacked_classes]
    if not places:
        raise UserError("the data hold no text of the class to attack; check --attack-class")
    size = places[limit] if len(places) > limit else len(shuffled)
    return shuffled[:size], places[:limit], shuffled[size:]
