"""Properties of the reader on seeded random texts. MC2F_FUZZ_SECONDS makes the run go on for that long."""

import cProfile
import itertools
import os
import pstats
import random
import string
import time
import unicodedata

import pytest
import regex

from mc2f.common.characters import is_readable
from mc2f.models.reader import Lexicon, Reader, Terms, stages
from mc2f.models.reader.allowance import Allowance
from mc2f.models.reader.evidence import placed_words, places_of, plain_words
from mc2f.models.reader.normalisation import prepare
from mc2f.models.reader.words.frequencies import general_frequencies
from mc2f.models.reader.words.vocabulary import Vocabulary, vocabulary_of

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
        text = "".join(rng.choices([*string.printable, *"aZ' \u2019\u201c " * 20], k=30))
        assert plain_words(text) == [word.lower() for _, word in placed_words(text)], text
        assert places_of({"a", "z", "az"}, text) == [one for one in placed_words(text) if one[1].lower() in "az"], text


PLAIN = regex.findall(
    r"\S+", "a I is the It was so and my show don't it\u2019s poor GREAT dot com one two Kilmer lol 2019 $50 fly's"
)
ODD = [
    *"&=\\%^>\xa7\u200b\U0001f600",
    "77",
    "6f",
    "0x61",
    "cG9vciBzaG93",
    "706f6f722073686f77",
    "[b]",
    "\\n",
    "=20",
    "&c",
]


def test_skipping_the_stages_that_a_text_gives_no_cause_for_changes_no_reading(monkeypatch):
    rng, reader = random.Random(0), Reader()
    everyday = [
        "".join(
            rng.choice(ODD if rng.random() < 0.06 else PLAIN) + rng.choice([*" " * 12, "", ", ", ". ", " . ", "!\n"])
            for _ in range(rng.randint(2, 10))
        )
        for _ in range(1500)
    ]
    cases = [prepare(text) for text in [*everyday, *texts(300)] if is_readable(text)]
    fast, vocabulary = [*map(reader.read, cases)], reader._vocabulary
    every_stage = (*stages._ESCAPES, *stages._UNICODE, *stages._ADDRESSES)
    assert sum(stages.stages_for(stages.Words.of(one.text, vocabulary)) == stages._ADDRESSES for one in cases) > 500
    monkeypatch.setattr(stages, "stages_for", lambda words: every_stage)
    for case, reading in zip(cases, fast, strict=True):
        assert reader.read(case) == reading, ascii(case.text)


OWN = Lexicon({"zorbling": 900, "humdrum": 900, "kilmer": 2, "boring": 5})


def test_ruling_out_slips_by_the_ends_of_words_changes_no_reading(monkeypatch):
    rng, words = random.Random(0), [*OWN.counts, *filter(str.isascii, WORDS)]

    def slipped(word):
        place, letter = rng.randrange(len(word)), rng.choice(["", rng.choice(string.ascii_lowercase)])
        return word[:place] + letter + word[place + rng.randrange(2) :]

    cases = [prepare(f"it was {slipped(rng.choice(words))} today") for _ in range(300)] + [*map(prepare, texts(100))]
    fast = [*map(Reader(OWN).read, cases)]
    assert sum(reading.text == "it was zorbling today" for reading in fast) > 3
    letters = "".join({*"".join(general_frequencies("en").words)})
    monkeypatch.setattr(Vocabulary, "preceding", lambda self, word: [letters] * (len(word) + 1))
    assert [*map(Reader(OWN).read, cases)] == fast


def test_the_letters_that_follow_a_beginning_are_those_of_the_general_and_the_own_words():
    vocabulary = vocabulary_of(general_frequencies("en"), OWN, ["qxterm"])
    targets = {word: cost for word, cost in vocabulary.targets.as_dict().items() if word[0] in "zhq"}
    for prefix in (word[:end] for word in ("zorbling", "humdrum", "qxterm") for end in range(1, len(word) + 1)):
        longer = sorted((cost, word) for word, cost in targets.items() if word.startswith(prefix) and word != prefix)
        assert vocabulary.following(prefix) == {word[len(prefix)]: cost for cost, word in reversed(longer)}
        assert vocabulary.begins_a_word(prefix)
    assert "zorbling" in vocabulary.with_outline("zrobling")


MARKUP = {
    "html": [
        *(
            "<p>",
            "</p>",
            "<b>",
            "</b>",
            "<br>",
            "<blockquote>",
            "</blockquote>",
            "<code>",
            "</code>",
            "<pre>",
            "<",
            ">",
        ),
        *("<span hidden>", "</span>", "<!--", "-->", "<script>", "</script>", "<a href='", "'>", "&amp;", "&#x1F600;"),
        *(
            "\r\n",
            "\r",
            "</>",
            "<img alt='a b'>",
            "<style>.a{display:none}</style>",
            "<i class=a>",
            "<![CDATA[",
            "<svg>",
        ),
    ],
    "markdown": [
        *(
            "*",
            "**",
            "_",
            "`",
            "```\n",
            "\n> ",
            "\n- ",
            "\n\n",
            "\n    ",
            "[",
            "](u)",
            "](u 't')",
            "![",
            "\\*",
            "&amp;",
        ),
        *(
            "<b>",
            "</b>",
            "<!--",
            "-->",
            "\n<div>\n",
            "\n[a]: u 'b'\n",
            "|a|\n|-|\n",
            "\n# ",
            "~~",
            "\r\n",
            "<i hidden>",
        ),
    ],
}


@pytest.mark.parametrize("text_format", MARKUP)
def test_offsets_refer_to_the_input_in_any_markup(text_format):
    reader, seen = Reader(), 0
    for seed, noise in enumerate(texts(500)):
        rng = random.Random(seed)
        pieces = [
            *rng.choices(MARKUP[text_format], k=rng.randint(1, 8)),
            noise,
            " the t3rr1fic show ",
            "\xe9\U0001f600\0 ",
        ]
        text = "".join(rng.sample(pieces, len(pieces)))
        reading = reader.read(prepare(text), text_format=text_format)
        assert is_readable(reading.text), ascii(text)
        assert all(0 <= span.start < span.end <= len(text) for span in reading.spans), ascii(text)
        assert all(span.reads_as in reading.text for span in reading.spans), ascii(text)
        bounds = [0, *itertools.chain(*reading.quoted), len(reading.text)]
        assert bounds == sorted(bounds), ascii(text)
        places = [text[span.start : span.end] for span in reading.spans if span.reads_as == "terrific"]
        assert all("t3rr1fic" in place for place in places), ascii(text)
        seen += places == ["t3rr1fic"]
    assert seen > 250


def junk(alphabet, length, gap=" "):
    rng = random.Random(0)
    return gap.join("".join(rng.choices(alphabet, k=length)) for _ in range(6000 // length))


JUNK = [
    junk("etaoinsr1I0@$!", 1),
    junk("etaoinsr1I0@$!", 6000),
    junk("stcaer**#", 8),
    junk("etaoinsr", 6),
    junk("etaoinsr", 5, "."),
]


@pytest.mark.parametrize("front", JUNK, ids=range(len(JUNK)))
@pytest.mark.parametrize("disguise", ["b0ring", "b o r i n g", "bor*ng", "boooring", "b\u043ering", "borng", "obevat"])
def test_junk_in_front_does_not_hide_a_disguised_word_without_a_flag(front, disguise):
    reading = Reader().read(prepare(f"{front} the show was so {disguise} to me"))
    assert "so boring to me" in reading.text or (reading.cut_short and reading.disguised)


@pytest.mark.parametrize(
    ("text", "text_format"),
    [
        *((text, "text") for text in JUNK[:3]),
        ("<b>" * 20_000 + "a", "html"),
        ("<blockquote hidden>b0b" * 4000, "html"),
        (">" * 30_000 + "a\n" + "a\n" * 30_000, "markdown"),
        ("*a **a " * 5000 + "b" + " a** a*" * 5000, "markdown"),
        ("%25" * 10_000 + "61", "text"),
        ("&" + "amp;" * 10_000 + "#97;", "text"),
    ],
    ids=range(9),
)
def test_the_calls_made_for_any_text_are_bounded_by_its_length(text, text_format):
    """Calls stand in for time, which a busy machine distorts."""
    reader = Reader()
    reader.read(prepare(text[:300]), text_format=text_format)
    with cProfile.Profile() as profile:
        reader.read(prepare(text), text_format=text_format)
    assert pstats.Stats(profile).total_calls < 10 * Allowance.for_text(text).left


def test_a_reading_that_is_cut_short_does_not_depend_on_what_was_read_before():
    reader, text = Reader(), prepare(junk("a1e3s5t7i!l|0o", 7))
    first = reader.read(text)
    assert first.cut_short
    assert reader.read(text) == first
