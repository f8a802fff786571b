"""The reader of a new bundle, with a lexicon of the texts that it is fitted to."""

from collections.abc import Callable, Sequence

from mc2f.models.classifier.pretrained import Pretrained
from mc2f.models.reader import Reader
from mc2f.models.reader.words.frequencies import general_frequencies
from mc2f.training.data.splits import Labelled
from mc2f.training.lexicon.thesaurus import thesauri_with
from mc2f.training.lexicon.word_counts import build_lexicon, dictionary
from mc2f.training.run import Run

ReaderMaker = Callable[[Sequence[Labelled]], Reader | None]


def class_of(labels: Sequence[int], *, exclusive: bool) -> int:
    """Where a text can have any number of `labels`, its class for the lexicon is whether it has one."""
    return labels[0] if exclusive else int(bool(labels))


def reader_maker(run: Run, model: Pretrained, *, from_traffic: bool = False) -> ReaderMaker:
    """The function from some examples to the reader that knows their words, for the `model` of a `run`.

    The reader counts only words that a dictionary has. Examples that come `from_traffic` may be attacks, so there it is
    the reader's own dictionary: the others hold rare words that are also respellings of common ones.
    """
    if run.general_reader is None:
        return lambda _: None
    known = set(general_frequencies(run.language).dictionary)
    if not from_traffic:
        known |= dictionary(model.row_maker.tokenizer, run.synonyms or {})
    thesauri, exclusive = thesauri_with(run.synonyms), model.classifier.task.exclusive

    def make(examples: Sequence[Labelled]) -> Reader:
        classes = [(text, class_of(labels, exclusive=exclusive)) for text, labels in examples]
        return Reader(build_lexicon(classes, known, thesauri), language=run.language, terms=run.terms)

    return make
