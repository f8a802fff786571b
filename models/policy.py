"""The operator's choices about verdicts, and which of a model's labels are harmful."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Self

from mc2f.common.errors import UserError
from mc2f.models.options import ModelSpec, OnFlag, TextFormat, choice

# Names are matched in lower case, with "_" between their words.
_HARMLESS = re.compile(
    r"ham|ok|okay|safe|benign|clean|harmless|innocent|legit|legitimate|acceptable|appropriate|allowed|sfw"
    r"|(not?|non)_\w+|(not?|non)(toxic|spam|hate|offensive|abusive)\w*"
)
# These name the harmless class of a guard, and also the middle class of a sentiment or an entailment model.
_NEUTRAL = re.compile(r"neutral|normal|neither|none")
_HARMFUL = re.compile(
    r"(?:\w*_)?(toxic|spam|hate|offens|abus|insult|threat|obscen|profan|harass|bully|violen|sex|racis|nsfw|harm|unsafe"
    r"|inject|jailbreak|malicious|attack|phish|scam|fraud)\w*"
)
# Outputs that say whom a text mentions, as in Jigsaw's Civil Comments, on which Detoxify was trained.
_IDENTITY = re.compile(
    r"male|female|transgender|heterosexual|homosexual_gay_or_lesbian|bisexual|christian|jewish|muslim|hindu|buddhist"
    r"|atheist|black|white|asian|latino|psychiatric_or_mental_illness|\w+_disability"
    r"|other_(gender|sexual_orientation|religion|race_or_ethnicity)"
)


@dataclass(frozen=True)
class Policy:
    """Whether the `defence` is on, and what it does `on_flag`. `Defender.load` explains the other fields."""

    defence: bool = True
    on_flag: OnFlag = OnFlag.PURIFY
    protect: tuple[str, ...] = ()
    thresholds: Mapping[str, float] = field(default_factory=dict, hash=False)
    harmless: tuple[str, ...] = ()
    text_format: TextFormat = TextFormat.TEXT
    full_depth: bool = False

    @classmethod
    def of(cls, spec: ModelSpec) -> Self:
        """The policy that a `spec` asks for."""
        return cls(
            defence=spec.defence,
            on_flag=choice(OnFlag, spec.on_flag),
            protect=_names(spec.protect),
            thresholds=spec.thresholds,
            harmless=_names(spec.harmless),
            text_format=choice(TextFormat, spec.text_format),
            full_depth=spec.full_depth,
        )

    def checked(self, labels: tuple[str, ...], stored: "Policy | None" = None) -> Self:
        """This policy with its names spelled as in `labels`, and a bundle's `stored` choices where it makes none."""
        stored = stored or Policy()
        given = dict(zip(class_names(self.thresholds, labels), self.thresholds.values(), strict=True))
        for label, value in given.items():
            if not 0 < value <= 1:
                raise UserError(f"the threshold of {label!r} is {value:g}; give a probability above 0 and up to 1")
        protect, harmless = class_names(self.protect, labels), class_names(self.harmless, labels)
        if both := set(protect) & set(harmless):
            raise UserError(f"{min(both)!r} has both --protect and --harmless; keep one of them")
        return replace(
            self,
            on_flag=choice(OnFlag, self.on_flag),
            protect=protect or tuple(label for label in stored.protect if label not in harmless),
            harmless=harmless or tuple(label for label in stored.harmless if label not in protect),
            thresholds={**stored.thresholds, **given},
        )

    def harmful(self, labels: Sequence[str], *, exclusive: bool) -> tuple[str, ...]:
        """Those of a head's `labels` that block a text: the protected ones, and those that their names show to be.

        Of `exclusive` classes, these are the others if one is plainly the harmless one. If a text can have several
        labels, they are all but those that only describe it.
        """
        names = {label: "_".join(re.findall(r"[^\W_]+", label.casefold())) for label in labels}
        neutral = {label for label in labels if _NEUTRAL.fullmatch(names[label])}
        harmless = {*self.harmless, *(label for label in labels if _HARMLESS.fullmatch(names[label]))}
        if not exclusive:
            harmless |= neutral | {label for label in labels if _IDENTITY.fullmatch(names[label])}
        elif len(labels) == 2 or all(_HARMFUL.fullmatch(names[label]) for label in set(labels) - neutral - harmless):
            harmless |= neutral
        harmless -= set(self.protect)
        if exclusive and not harmless:
            return tuple(label for label in labels if label in self.protect)
        return tuple(label for label in labels if label not in harmless)


def class_names(names: str | Sequence[str] | Mapping[str, object], labels: tuple[str, ...]) -> tuple[str, ...]:
    """The `labels` that a user meant by `names`, which may be in any letter case."""
    spellings = {label.casefold(): label for label in labels}
    for name in _names(names):
        if name.casefold() not in spellings:
            raise UserError(f"there is no class {name!r}; the classes are {', '.join(labels)}")
    return tuple(name if name in labels else spellings[name.casefold()] for name in _names(names))


def _names(names: str | Sequence[str] | Mapping[str, object]) -> tuple[str, ...]:
    return (names,) if isinstance(names, str) else tuple(names)
