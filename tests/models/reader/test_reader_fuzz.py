"""Properties of the reader on seeded random texts. MC2F_FUZZ_SECONDS makes the run go on for that long."""

import itertools
import os
import random
import string
import time
import unicodedata

import regex

from mc2f.common.characters import is_readable
from mc2f.models.reader import Lexicon, Reader, Terms
from mc2f.models.reader.evidence import placed_words, plain_words
from mc2f.models.reader.normalisation import prepare

WORDS = regex.findall(
    r"\S+",
    "a i is the it was so and my this show very poor boring stupid great rubbish wonderful copy scam humdrum don't "
    "free money Kilmer NASA example com www dot one five 0800 la muy comida дурак ужасно λόγος 映画 İzmir Straße",
)
PIECES = [
    *" \n\t.-_*#@$!|'\"()/&;<>%0135\0",
    *"\u202e\u202c\u2066\u2069\u200b\u200c\xad\u3164\u0336\u0301\u043e\uff41\u24d0\u0130\xdf",
    *("\U0001f1e9", "\u01dd", "\u2460", "\ufe0f\u20e3", "\ufb01", "\U0001f525", "\U000e0061", "\u2019", "\u03c2"),
    *("&#101;", "&#8203;", "&amp;", "<b>", "</b>", "<br>", "%61", " (dot) ", " . ", "http://", "**", "  "),
]
LOOK_ALIKES = {"a": "4@\u0430\xe1", "e": "3\u0435\u20ac", "i": "1!\u0456", "o": "0\u043e", "s": "5$", "l": "I|"}
UNREPORTED = regex.compile(r"[\p{Default_Ignorable_Code_Point}\p{Cc}\u2800\s]")


def disguised(word, rng):
    for _ in range(rng.choice([0, 0, 1, 1, 2, 3])):
        place = rng.randrange(len(word))
        head, letter, tail = word[:place], word[place], word[place + 1 :]
        word = rng.choice(
            [
                head + rng.choice(LOOK_ALIKES.get(letter, "*")) + tail,
                head + letter * rng.randint(2, 6) + tail,
                head + rng.choice(PIECES) + letter + tail,
                head + tail[:1] + letter + tail[1:],
                head + letter.upper() + tail,
                head + tail or letter,
                rng.choice(" .-").join(word),
                head + chr(rng.choice([rng.randrange(0x20, 0xD800), rng.randrange(0x1D400, 0x1F700)])) + tail,
            ]
        )
    return word


def texts(count):
    seconds = float(os.environ.get("MC2F_FUZZ_SECONDS", 0))
    started = time.monotonic()
    for seed in itertools.count():
        if seed >= count and time.monotonic() - started >= seconds:
            return
        rng = random.Random(seed)
        parts = [
            rng.choice(PIECES) if rng.random() < 0.2 else disguised(rng.choice(WORDS), rng) + rng.choice(["", *" " * 5])
            for _ in range(rng.randint(1, 12))
        ]
        if is_readable(text := "".join(parts)):
            yield text


def reported(text):
    """Without the changes of typesetting, which get no span."""
    return unicodedata.normalize("NFC", UNREPORTED.sub("", text))


def rebuilt(text, spans):
    """The text with each span replaced by what it reads as."""
    pieces, position = [], 0
    for span in spans:
        assert position <= span.start < span.end <= len(text)
        pieces += [text[position : span.start], span.reads_as]
        position = span.end
    return "".join(pieces) + text[position:]


def test_spans_rebuild_the_reading_and_reading_it_again_changes_nothing():
    lexicon = Lexicon({"tedious": 9}, odds={"poor": 2.0})
    readers = [Reader(), Reader(lexicon, terms=Terms(frozenset({"Kilmer"}), frozenset({"free money", "scam"})))]
    changed = total = 0
    for text, reader in zip(texts(600), itertools.cycle(readers)):
        reading = reader.read(prepare(text), {"wonderful": "good", "money": "cash"})
        assert is_readable(reading.text), ascii(text)
        assert is_readable(reading.sure_text), ascii(text)
        assert all(0 <= span.start < span.end <= len(text) for span in reading.spans), ascii(text)
        spans = [span for span in reading.spans if span.kind != "watched_term"]
        assert reported(rebuilt(text, spans)) == reported(reading.text), ascii(text)
        assert all(0 <= span.start < span.end <= len(text) for span in reading.moved_spans), ascii(text)
        assert reader.read(prepare(reading.text)).text == reading.text, ascii(text)
        changed, total = changed + (reading.text != text), total + 1
    assert changed > total / 2


def test_the_fast_way_to_the_words_gives_the_same_ones():
    rng = random.Random(0)
    for _ in range(500):
        text = "".join(rng.choices([*string.printable, *"aZ' " * 20], k=30))
        assert plain_words(text) == [word.lower() for _, word in placed_words(text)], text
