import pytest

from mc2f.server.sentences import sentences


@pytest.mark.parametrize(
    ("text", "text_format", "expected"),
    [
        ("  Is it dull? No,  it is fine.\n\nBye ", "text", ["Is it dull?", "No,  it is fine.", "Bye"]),
        (
            "<p title='a. b'>One</p><p>t<b>w</b>o &amp; a half.<br>3</p>",
            "html",
            ["One", "t<b>w</b>o &amp; a half.", "3"],
        ),
        ("# Title\n\n- one *item*. Another", "markdown", ["Title", "one *item*.", "Another"]),
        ("<img>", "html", []),
    ],
)
def test_sentences_keep_their_places_and_leave_out_what_lies_between(text, text_format, expected):
    assert [text[start:end] for start, end in sentences(text, text_format)] == expected
