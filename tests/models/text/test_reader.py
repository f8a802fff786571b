import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from mc2f.models.text.normalisation import is_readable, plain_form, prepare
from mc2f.models.text.reader.cleaner import clean
from mc2f.models.text.reader.lexicon import Lexicon

COMMON = "a i is the it was so and my this show very poor boring stupid great rubbish wonderful copy scam дурак killer"
LEXICON = Lexicon(
    dict.fromkeys(COMMON.split(), 9) | dict.fromkeys(["usa", "tedious", "humdrum", "wini", "naive", "nasa"], 0),
    tied=frozenset({"boring", "stupid", "killer"}),
    repairs={"humdrum": "tedious"},
    odds={"tedious": 2.0},
)


def cleaned(text):
    return clean(prepare(text), LEXICON)


def styled(word, first):
    return "".join(chr(first + ord(letter) - ord("a")) for letter in word)


@pytest.mark.parametrize(
    ("disguise", "kind"),
    [
        ("b o r i n g", "spaced_letters"),
        ("b-o-r-i-n-g", "spaced_letters"),
        ("b_o_r_i_n_g", "spaced_letters"),
        ("b*o*r*i*n*g", "spaced_letters"),
        ("b\u043ering", "look_alikes"),
        ("b\u03bfr\u0456ng", "look_alikes"),
        ("borin\u0261", "look_alikes"),
        ("bo\u2060ri\u200dng", "invisible_characters"),
        ("bor\u3164ing", "invisible_characters"),
        ("boring\U000e0078", "invisible_characters"),
        ("\u202egnirob\u202c", "bidi_override"),
        ("b\u202d\u2066\u202e\u2066r\u2069\u2066o\u2069\u202c\u2069\u202cing", "bidi_override"),
        (styled("boring", 0x1D5EE), "styled_letters"),
        (styled("boring", 0xFF41), "styled_letters"),
        (styled("boring", 0x24D0), "styled_letters"),
        ("\u0299\u1d0f\u0280\u026a\u0274\u0262", "styled_letters"),
        ("".join(f"{letter}\u0336" for letter in "boring"), "stacked_marks"),
        ("bo\u0301\u0317\u0352ring", "stacked_marks"),
        ("b0r1ng", "digits_for_letters"),
        ("bor!ng", "digits_for_letters"),
    ],
)
def test_a_disguise_is_undone_flagged_and_located(disguise, kind):
    result = cleaned(f"\U0001f600 it\0 was {disguise}, so")
    assert (result.text, result.disguised) == ("\U0001f600 it was boring, so", True)
    assert result.spans[0].kind == kind
    assert all(10 <= span.start < span.end <= 10 + len(disguise) for span in result.spans)


@pytest.mark.parametrize(
    ("text", "reads_as"),
    [
        ("it is a p o o r show", "it is a poor show"),
        ("this is a \u0441\u043e\u0440\u0443", "this is a copy"),
        ("дур\u0061к", "дурак"),
        ("very\u3164poor", "very poor"),
        ("so wonderfuI", "so wonderful"),
        ("so w\u043enderfuI", "so wonderful"),
        ("$TUP1D", "STUPID"),
        ("a v_e_r_y_-_p_o_o_r show", "a very-poor show"),
        ("a p o o r - i s h show", "a poor-ish show"),
        ("so u n r e m i t t i n g", "so unremitting"),
        ("a very\u2cbbpoor show", "a very-poor show"),
        ("a very-\u200dpoor show", "a very-poor show"),
        ("call 0800\u3164123", "call 0800123"),
        ("call 08\u200b00\u200b, so", "call 0800, so"),
        ("call \U0001d7ec\U0001d7f4\U0001d7ec\U0001d7ec", "call 0800"),
        ("call 0\U0001d7f400", "call 0800"),
        ("call 0\U0001031a00", "call 0800"),
        ("call \u0222\u04e0\U000118c6\u021c\U0001031a", "call 83738"),
        ("call 0\u2cca\u13ce0\u01bc", "call 09405"),
        ("it is s\u03bf poor", "it is so poor"),
        ("it is ted\u0269ous", "it is tedious"),
    ],
)
def test_more_disguises(text, reads_as):
    assert (cleaned(text).text, cleaned(text).disguised) == (reads_as, True)


@pytest.mark.parametrize(
    "slip", ["wnoderful", "wonderfull", "wondrful", "wonder ful", "won\xadder\xadful", "\ufeffwonderful"]
)
def test_a_slip_is_mended_without_a_flag(slip):
    assert (cleaned(f"so {slip}").text, cleaned(f"so {slip}").disguised) == ("so wonderful", False)


@pytest.mark.parametrize("number", ["8 0 4 4 1 9", "8-0-4-4-1-9", "804419\u115f", "804\u200e419", "804\xad419"])
def test_a_number_is_put_together_without_a_flag(number):
    assert (cleaned(f"call {number} so").text, cleaned(f"call {number} so").disguised) == ("call 804419 so", False)


@pytest.mark.parametrize(
    "text",
    [
        "count 1 2 3 4 5 6, or 5 4 3 2 1",
        "play 4-1-2-1-2 on 1.4.0.2.7 at 10.0.0.1, and lose 6 3 6 4",
        "the unit \U0001d7d9 of a ring",
        "\u0432\u0438\u0442\u0430\u043c\u0438\u043d \u043112",
        "Lenina 12\u0431",
        "made in the U.S.A. by N.A.S.A.",
        "grades A B C and x x x",
        "choose a b c d e f or x - y",
        "Win10 on an i7-8700K, the B450 and mp3",
        "see http://b0r1ng.example/stupdi, mail gr3at@example.com, @gr3at #stupdi",
        "\U0001f469\u200d\U0001f4bb \u2764\ufe0f 1\ufe0f\u20e3",
        "\U0001f3f4\U000e0067\U000e0062\U000e0065\U000e006e\U000e0067\U000e007f",
        "nai\u0308ve Vie\u0323\u0302t Nam, s\u0131n\u0131r, \u1ecd\u0300r\u1eb9\u0301",
        "это очень хороший \u0441\u043e\u0440\u0443 фильм",
        "5 \u03bcm and \u03b1helix",
        "\uff2e\uff28\uff2bのニュース",
        "\u0915\u094d\u200d\u0937 \u0646\u0645\u06cc\u200c\u062f\u0627\u0646\u0645",
        "\u202e\u05e9\u05dc\u05d5\u05dd\u202c",
        "Ian got an iPhone, a McIntosh and x_y_z",
        "Mr Kilmer is so Loring",
    ],
)
def test_ordinary_text_is_left_alone(text):
    assert (cleaned(text).text, cleaned(text).spans) == (text, ())


def test_rare_words_are_repaired_and_named_in_the_original():
    text = "s o  b o r i n g and Humdrum and tedious"
    result = cleaned(text)
    assert result.text.endswith("boring and Tedious and tedious")
    assert [(text[span.start : span.end], span.kind) for span in result.spans[-2:]] == [
        ("Humdrum", "repaired_word"),
        ("tedious", "unusual_word"),
    ]


def test_an_endless_run_of_marks_is_cut_before_it_is_normalised():
    assert len(plain_form("q" + "\u0301\u0316" * 50_000)) == 31


PIECES = [*COMMON.split(), *" .-01@$\n\0\u202e\u202c\u2066\u2069\u200b\u3164\u0336\u0301\u043e\uff41\u24d0\u0130\xdf"]


@settings(derandomize=True, max_examples=400, deadline=None, database=None)
@given(st.lists(st.sampled_from(PIECES) | st.characters(codec="utf-8"), max_size=16).map("".join).filter(is_readable))
def test_any_text_is_cleaned_to_something_with_spans_inside_it(text):
    result = cleaned(text)
    assert is_readable(result.text)
    assert all(0 <= span.start < span.end <= len(text) for span in result.spans)
