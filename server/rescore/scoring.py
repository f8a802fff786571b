"""Scoring a chunk of texts. Both engines do it with this code."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple

from mc2f.common.errors import TextError
from mc2f.models.defender import Defender
from mc2f.models.text.rows import Tokenized
from mc2f.models.verdict import Verdict


class Score(NamedTuple):
    """The columns that a row gains. `flagged`, `p_value` and `purified` are None with the defence off."""

    predicted_label: str | None = None
    confidence: float | None = None
    flagged: bool | None = None
    abstained: bool | None = None
    p_value: float | None = None
    purified: bool | None = None
    bundle: str | None = None
    error: str | None = None


SCORE_TYPES = dict(zip(Score._fields, (str, float, bool, bool, float, bool, str, str), strict=True))

# Takes numbered chunks of texts, and gives each one's scores, in any order.
Engine = Callable[[Iterable[tuple[int, list[str]]]], Iterator[tuple[int, list[Score]]]]


def score_texts(defender: Defender, texts: Sequence[str]) -> list[Score]:
    """The runtime sorts the rows by length. A repeated text is scored once."""
    scores: dict[str, Score] = {}
    items: dict[str, Tokenized] = {}
    for text in dict.fromkeys(texts):
        try:
            items[text] = defender.tokenize(text)
        except TextError as error:
            scores[text] = Score(error=str(error))
    screened = zip(items, defender.screen(list(items.values())), strict=True)
    sound = {text: item for text, item in screened if not item.failed}
    scores.update(zip(sound, map(_score, defender.resolve(list(sound.values()))), strict=True))
    return [scores.get(text) or Score(error="the model's output for this text is not finite") for text in texts]


def local_engine(defender: Defender) -> Engine:
    return lambda chunks: ((number, score_texts(defender, texts)) for number, texts in chunks)


def _score(verdict: Verdict) -> Score:
    score = Score(verdict.label, max(verdict.probs), abstained=verdict.abstained)
    if not (found := verdict.detection):
        return score
    return score._replace(flagged=found.flagged, p_value=found.p_value, purified=found.purified)
