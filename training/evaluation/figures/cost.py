"""What the defence costs on clean text: overall, by length and by language."""

from collections import defaultdict
from collections.abc import Callable, Collection, Sequence
from functools import cache
from typing import Any

from mc2f.training.evaluation.figures.findings import Findings
from mc2f.training.evaluation.figures.shares import Json, compared

UNKNOWN_LANGUAGE = "unknown"
_LENGTHS = {"1 to 12 words": 12, "13 to 30 words": 30, "31 to 100 words": 100, "over 100 words": 10**9}
_MOST_LANGUAGES = 8
_SURE_OF_LANGUAGE = 0.5
_CHARACTERS_FOR_LANGUAGE = 500


def cost_figures(found: Findings, watched: Collection[int]) -> Json:
    """Errors on the clean texts. An innocent text has none of the `watched` labels, and it is an error if it gets one.

    Without watched labels every text is innocent, and any wrong answer is an error.
    """
    right = {system: found.right(system, found.clean) for system in found.replies}
    innocent = [text for text, labels in found.clean if set(watched).isdisjoint(labels)]
    errors = {
        system: [not set(watched).isdisjoint(replies[text].given) for text in innocent]
        if watched
        else [not each for each in right[system]]
        for system, replies in found.replies.items()
    }

    def by(group: Callable[[str], str]) -> dict[str, list[int]]:
        groups = defaultdict(list)
        for place, text in enumerate(innocent):
            groups[group(text)].append(place)
        return groups

    def figures(places: Sequence[int]) -> Json:
        return {"texts": len(places)} | compared({name: [own[at] for at in places] for name, own in errors.items()})

    lengths, languages = by(_length), sorted(by(language).items(), key=lambda group: -len(group[1]))
    if rare := [place for _, places in languages[_MOST_LANGUAGES:] for place in places]:
        languages = [*languages[:_MOST_LANGUAGES], ("others", rare)]
    return {
        "accuracy": compared(right),
        "labels": [found.labelling.names[label] for label in watched],
        "innocent": figures(range(len(innocent))),
        "by_length": {name: figures(lengths[name]) for name in _LENGTHS if name in lengths},
        "by_language": {name: figures(places) for name, places in languages},
    }


def _length(text: str) -> str:
    return next(name for name, most in _LENGTHS.items() if len(text.split()) <= most)


def language(text: str) -> str:
    """The code of a `text`'s language, if it is long enough to tell."""
    code, probability = _identifier().classify(text[:_CHARACTERS_FOR_LANGUAGE])
    return str(code) if probability >= _SURE_OF_LANGUAGE else UNKNOWN_LANGUAGE


@cache
def _identifier() -> Any:
    from py3langid.langid import MODEL_FILE, LanguageIdentifier

    return LanguageIdentifier.from_model_file(MODEL_FILE, norm_probs=True)
