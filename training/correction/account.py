"""What a correction changed, in lines for the terminal."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from mc2f.models.verdict import Verdict
from mc2f.training.correction.learner import ENOUGH_TO_HOLD
from mc2f.training.summary import share

_MOST_LISTED = 10
_NOTABLE_SHARE = 0.01


@dataclass(frozen=True)
class Comparison:
    """Verdicts on the same texts `before` and `after`. For each text with known labels, whether the two are `right`."""

    before: Sequence[Verdict]
    after: Sequence[Verdict]
    right: Sequence[tuple[bool, bool]]


@dataclass(frozen=True)
class Account:
    """`held` counts the texts whose answers the patches were kept away from. None of them is among the `checks`."""

    corrections: Comparison
    checks: Comparison
    held: int
    dropped_screen: bool

    def describe(self) -> Iterator[str]:
        """Lines for the terminal."""
        before, after = zip(*self.corrections.right, strict=True)
        yield f"corrections that come out right: {sum(after)} of {len(after)} (before: {sum(before)})"
        if wrong := [str(number) for number, right in enumerate(after, 1) if not right]:
            yield (
                f"warning: {len(wrong)} could not be learnt (number {', '.join(wrong[:_MOST_LISTED])} in the order of "
                "review); look for texts that read the same and have other labels"
            )
        yield f"held: the answers on {self.held} other texts"
        if self.held < ENOUGH_TO_HOLD:
            yield (
                f"that is fewer than {ENOUGH_TO_HOLD}, so each correction was kept narrow and reaches fewer near "
                "copies; let the audit file's sample grow, or add ordinary texts with --data"
            )
        if self.dropped_screen:
            yield "early verdicts are off in this bundle, since its screen has not learnt the labels that were added"
        yield from self._describe_checks()

    def _describe_checks(self) -> Iterator[str]:
        checks, total = self.checks, len(self.checks.before)
        if not total:
            yield "not checked: labels and flags on other texts; give some with --validation"
            return
        changed = sum(set(old.labels) != set(new.labels) for old, new in zip(checks.before, checks.after, strict=True))
        yield f"validation texts whose labels changed: {share(changed, total)}"
        if outcomes := checks.right:
            right = share(sum(new for _, new in outcomes), len(outcomes))
            yield f"right: {right}; {outcomes.count((False, True))} mended and {outcomes.count((True, False))} broken"
        else:
            yield "not checked: accuracy; give labelled texts with --validation"
        old, new = (
            sum(bool(verdict.detection and verdict.detection.flagged) for verdict in verdicts)
            for verdicts in (checks.before, checks.after)
        )
        yield f"flagged: {share(new, total)}; before: {share(old, total)}"
        if max(changed - outcomes.count((False, True)), abs(new - old)) > max(_NOTABLE_SHARE * total, 2):
            yield "warning: the corrections reach many other texts; add ordinary ones with --data, and correct again"
