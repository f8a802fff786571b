"""What makes a text unreadable, for the table readers and the models alike."""

import regex

_VISIBLE = regex.compile(r"[^\s\p{Cc}\p{Cf}\p{Default_Ignorable_Code_Point}]")
_SURROGATE = regex.compile(r"\p{Cs}")


def is_readable(text: str) -> bool:
    """Whether `text` holds anything but white space, control characters and invisible ones."""
    return bool(_VISIBLE.search(text))


def has_surrogate(text: str) -> bool:
    """Whether `text` holds half of a character. JSON can carry one, but UTF-8 and the tokenizers cannot."""
    return bool(_SURROGATE.search(text))
