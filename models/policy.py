"""The operator's choices about verdicts."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Self

from mc2f.common.errors import UserError
from mc2f.models.options import OnFlag, choice


@dataclass(frozen=True)
class Policy:
    """Whether the defence is on, what it does to a flagged text, the labels that it never takes away, and the
    probability from which a label is given.
    """

    defence: bool = True
    on_flag: OnFlag = OnFlag.PURIFY
    protect: tuple[str, ...] = ()
    thresholds: Mapping[str, float] = field(default_factory=dict, hash=False)

    def checked(self, labels: tuple[str, ...], stored: Mapping[str, float]) -> Self:
        """This policy with its names spelled as in `labels`, and the `stored` thresholds where it sets none."""
        thresholds = {
            **stored,
            **dict(zip(class_names(self.thresholds, labels), self.thresholds.values(), strict=True)),
        }
        for label, value in thresholds.items():
            if not 0 < value <= 1:
                raise UserError(f"the threshold of {label!r} is {value:g}; give a probability above 0 and up to 1")
        return type(self)(self.defence, choice(OnFlag, self.on_flag), class_names(self.protect, labels), thresholds)


def class_names(names: str | Sequence[str] | Mapping[str, object], labels: tuple[str, ...]) -> tuple[str, ...]:
    """The `labels` that a user meant by `names`, which may be in any letter case."""
    spellings = {label.casefold(): label for label in labels}
    names = [names] if isinstance(names, str) else list(names)
    for name in names:
        if name.casefold() not in spellings:
            raise UserError(f"there is no class {name!r}; the classes are {', '.join(labels)}")
    return tuple(name if name in labels else spellings[name.casefold()] for name in names)
