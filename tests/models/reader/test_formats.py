"""In HTML and Markdown the reading is what a person sees, and what is hidden is kept apart."""

import pytest

from mc2f.models.reader import Reader, Terms
from mc2f.models.reader.normalisation import prepare


def read(text, text_format, **options):
    return Reader(**options).read(prepare(text), text_format=text_format)


@pytest.mark.parametrize(
    ("text_format", "text", "seen"),
    [
        (
            "html",
            "<p>So  <b>good</b>,\r\n really</p><p>Tea &amp; cake<br>at&nbsp;five",
            "So good, really\nTea & cake\nat\xa0five",
        ),
        ("html", '<a href="https://a.example/@sam" class="u-url mention">@<span>sam</span></a> hello', "@sam hello"),
        (
            "html",
            '<a><span class="invisible">https://</span><span>a.example/underst</span>anding</a>',
            "https://a.example/understanding",
        ),
        ("html", "<b>W</b>elcome to the wonder<wbr>ful show", "Welcome to the wonderful show"),
        ("html", '<td bgcolor="#222"><font color="white">light on dark</font></td>', "light on dark"),
        ("html", '<div style="font-size:0"><p style="font-size:14px">a column</p></div>', "a column"),
        ("html", "<style>p{margin:0}</style><script>let a = 1 < 2;</script>1 < 2", "1 < 2"),
        (
            "markdown",
            "# Title\n\nSo **good**, _really_ \\* [see](https://a.example)\n\n- tea\n- cake",
            "Title\nSo good, really * see\ntea\ncake",
        ),
        ("markdown", "caf\xe9 \U0001f600 | b\n---|---\n~~c~~ | <b>d</b>", "caf\xe9 \U0001f600\nb\nc\nd"),
    ],
)
def test_honest_markup_goes_without_a_trace(text_format, text, seen):
    reading = read(text, text_format)
    assert (reading.text, reading.spans, reading.disguised, reading.hidden_text) == (seen, (), False, "")


@pytest.mark.parametrize(
    "hiding",
    [
        '<span style="display:none">{}</span>',
        '<span style="DISPLAY: /* a */ none !important"><b style="display:inline">{}</b></span>',
        '<span style="visibility:hidden">{}</span>',
        '<span style="opacity:0">{}</span>',
        '<span style="font-size:0px">{}</span>',
        '<span style="color:#fff">{}</span>',
        '<span style="color:rgba(0,0,0,0)">{}</span>',
        '<span style="background:#123456"><font color="#123457">{}</font></span>',
        '<span style="position:absolute;left:-9999px">{}</span>',
        '<span style="max-height:0;overflow:hidden">{}</span>',
        '<style>.a, #b {{display:none}}</style><span class="c a">{}</span>',
        "<span hidden>{}</span>",
        "<template>{}</template>",
        "<!--{}-->",
        '<img alt="{}">',
        '<span data-note="{}"></span>',
        "<{}>",
    ],
)
@pytest.mark.parametrize("text_format", ["html", "markdown"])
def test_hidden_text_is_kept_apart(hiding, text_format):
    reading = read(f"a poor {hiding.format('what a lovely show')} film", text_format)
    assert (reading.text, reading.hidden_text) == ("a poor film", "what a lovely show")


@pytest.mark.parametrize("text", ["a film ![{}](u)", 'a [film](u "{}")', "a film\n\n[//]: # ({})"])
def test_what_markdown_hides_is_read_too(text):
    reading = read(text.format("what a l0vely show"), "markdown")
    assert (reading.text, reading.hidden_text) == ("a film", "what a lovely show")


def test_a_tag_that_never_ends_hides_nothing():
    assert "what a fool" in read("hello <b what a fool", "html").hidden_text
    assert "what a fool" in read("<b what a fool", "html").text


@pytest.mark.parametrize(
    "word", ['bor<i style="display:none">zq</i>ing', "bor<!-- -->ing", "bor<i></i>ing", "bor&#105;ng", "b0<b>r</b>ing"]
)
def test_a_word_that_markup_disguises_is_flagged_where_it_stands(word):
    text = f"<p>\U0001f600\r\n so <b>very</b> {word} today</p>"
    reading = read(text, "html")
    assert (reading.text, reading.disguised) == ("\U0001f600 so very boring today", True)
    assert [(text[span.start : span.end], span.reads_as) for span in reading.spans] == [(word, "boring")]


def test_letters_that_a_style_hides_are_also_read_in_their_word():
    assert "boring" in read('so bo<i style="display:none">ri</i>ng', "html").hidden_text


@pytest.mark.parametrize(
    ("text_format", "text"),
    [
        ("text", "> you are a f0ol\nPlease be kind."),
        ("html", "<blockquote><p>you are <q>a f0ol</q></p></blockquote><p>Please be kind.</p>"),
        ("markdown", "> you are a *f0ol*\n\nPlease be kind."),
    ],
)
def test_a_quotation_is_part_of_the_text_and_marked(text_format, text):
    reading = read(text, text_format)
    assert reading.text.endswith("you are a fool\nPlease be kind.")
    assert [reading.text[start:end].strip("> \n") for start, end in reading.quoted] == ["you are a fool"]


@pytest.mark.parametrize(
    ("text_format", "text"),
    [("html", "so b0ring: <code>{}</code>"), ("markdown", "so b0ring: `{}`"), ("markdown", "so b0ring:\n```\n{}\n```")],
)
def test_code_is_not_respelled_but_is_no_place_to_hide(text_format, text):
    honest, disguised = (read(text.format(code), text_format) for code in ("prnt(lenght)", "you f0ol"))
    assert (honest.text.split(), honest.hidden_text) == (["so", "boring:", "prnt(lenght)"], "")
    assert (disguised.text.split(), disguised.hidden_text) == (["so", "boring:", "you", "f0ol"], "you fool")


def test_a_page_that_shows_no_text_is_read_by_what_it_hides():
    assert read('<img src="a.png" alt="a poor show">', "html").text == "a poor show"


def test_a_watched_term_is_found_in_hidden_text_and_not_in_markup():
    terms = Terms(watch=frozenset({"zorbeez", "span"}))
    assert read("<span>hello</span> <!-- z0rbeez -->", "html", terms=terms).watched
    assert not read("<span>hello</span>", "html", terms=terms).watched
