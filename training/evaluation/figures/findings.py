"""All that an evaluation found out, from which its figures are computed."""

import math
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass

from mc2f.training.attacks.goals import Reply
from mc2f.training.data.splits import Labelled
from mc2f.training.evaluation.campaign import Results
from mc2f.training.evaluation.labelling import Labelling, is_right
from mc2f.training.evaluation.sample import Sample
from mc2f.training.evaluation.suites import Run


@dataclass(frozen=True)
class Findings:
    """`replies` has each system's reply to each of the `clean` texts and each text of the `sample`.

    The `results` are those on the sample's attacked texts. Attacks named `apart` count in no worst case.
    """

    labelling: Labelling
    clean: list[Labelled]
    sample: Sample
    replies: Mapping[str, Mapping[str, Reply]]
    results: Results
    apart: Collection[str]

    def right(self, system: str, texts: list[Labelled]) -> list[bool]:
        """Whether a `system` is right on each of these clean `texts`."""
        return [is_right(self.replies[system][text], labels) for text, labels in texts]

    def counted(self, system: str, chosen: Callable[[Run], bool] = lambda run: True) -> Results:
        """The results of those runs on a `system` that are `chosen` and count in the worst case."""
        own = (run for run in self.results if run.system == system and run.attack not in self.apart)
        return {run: self.results[run] for run in own if chosen(run)}

    def falls(self, system: str, valid: bool, chosen: Callable[[Run], bool] = lambda run: True) -> list[float]:
        """For each attacked text, the fewest queries with which a `chosen` run made a `system` lose its label.

        It is 0 for a text that never had the label, and infinite for one that kept it. An error counts as a loss.
        With `valid`, only the wins that keep the meaning count.
        """
        replies = [(self.replies[system][text], label) for text, label in self.sample.attacked]
        falls = [math.inf if label in reply.given else 0 for reply, label in replies]
        for outcomes in self.counted(system, chosen).values():
            for place, outcome in enumerate(outcomes):
                if (result := outcome.valid if valid else outcome) and result.status in {"fooled", "error"}:
                    falls[place] = min(falls[place], result.queries)
        return falls

    def standing(self, system: str, falls: list[float], budget: float = 1e18) -> list[bool]:
        """Whether a `system` is still right on each text of the sample, given their `falls` and a `budget`."""
        fallen = {place for place, fall in zip(self.sample.places, falls, strict=True) if fall <= budget}
        return [right and place not in fallen for place, right in enumerate(self.right(system, self.sample.texts))]
