"""The reader of a new bundle, with a lexicon of the texts that it is fitted to."""

from collections.abc import Callable, Sequence

from mc2f.models.classifier.pretrained import Pretrained
from mc2f.models.reader import Reader
from mc2f.models.reader.lexicon import WORD
from mc2f.models.reader.words.frequencies import general_frequencies
from mc2f.training.data.splits import Labelled
from mc2f.training.lexicon.thesaurus import thesauri_with
from mc2f.training.lexicon.vocabulary import build_lexicon, dictionary
from mc2f.training.run import Run

ReaderMaker = Callable[[Sequence[Labelled]], Reader | None]


def class_of(labels: Sequence[int], *, exclusive: bool) -> int:
    """Where a text can have any number of `labels`, its class for the lexicon is whether it has one."""
    return labels[0] if exclusive else int(bool(labels))


def reader_maker(run: Run, model: Pretrained, *, from_traffic: bool = False) -> ReaderMaker:
    """The function from some examples to the reader that knows their words, for the `model` of a `run`.

    Examples that come `from_traffic` may be attacks, and their labels are only the classifier's answers. They teach the
    reader no spelling that its own dictionary lacks.
    """
    if run.general_reader is None:
        return lambda _: None
    row_maker, exclusive = model.row_maker, model.classifier.task.exclusive
    known = (
        set(general_frequencies(run.language).dictionary)
        if from_traffic
        else dictionary(row_maker.tokenizer, run.synonyms or {})
    )
    thesauri = thesauri_with(run.synonyms)

    def counted(example: Labelled) -> tuple[str, int]:
        text, labels = example
        if from_traffic:
            text = " ".join(word for word in WORD.findall(text.lower()) if word in known)
        return text, class_of(labels, exclusive=exclusive)

    def make(examples: Sequence[Labelled]) -> Reader:
        lexicon = build_lexicon(list(map(counted, examples)), known, thesauri)
        return Reader(lexicon, language=run.language, terms=run.terms)

    return make
