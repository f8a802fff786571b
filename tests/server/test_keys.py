from contextlib import suppress

import pytest

from mc2f import UserError
from mc2f.server.keys import Keys

OLD, NEW = "sk-live-0123456789abcdef", "sk-next-fedcba9876543210"


@pytest.fixture
def reread(tmp_path):
    """Starts with the key `OLD`. Gives those of some words that are keys once the file has a new content."""
    path = tmp_path / "keys"
    path.write_text(f"{OLD}\n")
    keys = Keys(None, path)

    def accepted(content, words):
        path.unlink() if content is None else path.write_bytes(
            content.encode() if isinstance(content, str) else content
        )
        with suppress(UserError):
            keys.read()
        return [word for word in words if keys.holder(word.encode())]

    return accepted


@pytest.mark.parametrize(
    "comment",
    [
        *("## Production keys", "#Production", "# the shop", "  #", "Production keys", "Production:", "[production]"),
        *("// the shop", "//shop", "; the shop", "-- shop", "------", "=====", "shop = abc", "<!--shop-->"),
    ],
)
@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
def test_no_word_of_a_comment_is_a_key(reread, comment, newline):
    content = newline.join(["\ufeff" + comment, f"{NEW} #old one", "a#b", ""])
    words = [*comment.split(), comment.strip(), "#old", "one", "", OLD, NEW, "a#b"]
    assert reread(content, words) == [NEW, "a#b"]


@pytest.mark.parametrize("key", [OLD, NEW])
def test_the_start_of_a_half_written_key_is_no_key(reread, key):
    for length in range(1, len(OLD) if key == OLD else 16):
        assert reread(f"{OLD}\n{key[:length]}", [key[:length], OLD]) == [OLD]
    assert reread(key, [key]) == [key]


@pytest.mark.parametrize("content", ["", "\n", f"# {OLD}\n", None, NEW.encode("utf-16"), "two words\n"])
def test_a_key_that_has_left_the_file_is_revoked_whatever_else_is_wrong(reread, content):
    assert reread(content, [OLD, ""]) == []


@pytest.mark.parametrize(("content", "cause"), [("sk", "half written"), (f"{OLD}\nsecret words\n", "line 2")])
def test_a_doubtful_file_stops_the_start_and_no_key_is_quoted(tmp_path, content, cause):
    (tmp_path / "keys").write_text(content)
    with pytest.raises(UserError, match=cause) as error:
        Keys(None, tmp_path / "keys")
    assert "secret" not in str(error.value)
