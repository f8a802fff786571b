"""Whether the CSS of an element lets a person see its text."""

from collections.abc import Mapping
from typing import NamedTuple, Self

import regex
from turbohtml.cssom import StyleDeclaration, StyleSheet

Declarations = dict[str, str]
Colour = tuple[int, ...] | str  # red, green and blue, or any other name

_WHITE = (255, 255, 255)
_NAMED: dict[str, Colour] = {"white": _WHITE, "snow": (255, 250, 250), "black": (0, 0, 0)}
_CLEAR = "transparent"
_LEAST_CONTRAST = 24  # in the channel that differs most, of 255
_FAINTEST, _SMALLEST, _OFF_THE_PAGE = 0.05, 2.0, -500.0
_PIXELS = {"pt": 1.3, "em": 16.0, "rem": 16.0, "%": 0.16}
_LENGTH = regex.compile(r"([+-]?(?:\d{1,9}(?:\.\d{0,9})?|\.\d{1,9}))(pt|r?em|%)?")
_HEX = regex.compile(r"#?((?:[0-9a-f]{3}){1,2})\b")
_RGB = regex.compile(r"rgba?\( *(\d{1,3})[ ,]+(\d{1,3})[ ,]+(\d{1,3})(?:[ ,/]+([\d.]+%?))?")
_SIMPLE_SELECTOR = regex.compile(r"[a-z0-9]*([.#][\w-]+)|([a-z0-9]+)", regex.IGNORECASE)
_PROPERTIES = frozenset(
    {
        *("display", "visibility", "opacity", "font-size", "color", "background", "background-color", "overflow"),
        *("height", "max-height", "width", "max-width", "left", "top", "text-indent", "margin-left", "mso-hide"),
    }
)


class Look(NamedTuple):
    """How text looks inside an element. Nothing inside one that is `gone` shows; the rest can be overridden."""

    gone: bool = False
    invisible: bool = False
    tiny: bool = False
    colour: Colour | None = None
    background: Colour = _WHITE

    @property
    def hidden(self) -> bool:
        return self.gone or self.invisible or self.tiny or (self.colour is not None and self._blends_in(self.colour))

    def within(self, style: Mapping[str, str]) -> Self:
        """The look inside a child element with this `style`."""
        flat = any(_number(style, size, 9) <= 1 for size in ("height", "max-height", "width", "max-width"))
        gone = (
            style.get("display") == "none"
            or style.get("mso-hide") == "all"
            or _number(style, "opacity", 1) < _FAINTEST * (_PIXELS["%"] * 100 if "%" in style.get("opacity", "") else 1)
            or (flat and style.get("overflow") == "hidden")
            or any(_number(style, side, 0) < _OFF_THE_PAGE for side in ("left", "top", "text-indent", "margin-left"))
        )
        behind = _colour(style.get("background-color") or style.get("background", ""))
        return type(self)(
            self.gone or gone,
            style["visibility"] in ("hidden", "collapse") if "visibility" in style else self.invisible,
            _number(style, "font-size", 16) < _SMALLEST if "font-size" in style else self.tiny,
            _colour(style.get("color", "")) or self.colour,
            behind if behind and behind != _CLEAR else self.background,
        )

    def _blends_in(self, colour: Colour) -> bool:
        if isinstance(colour, str) or isinstance(self.background, str):
            return colour in (_CLEAR, self.background)
        return all(abs(one - other) < _LEAST_CONTRAST for one, other in zip(colour, self.background, strict=True))


def declarations(css: str) -> Declarations:
    """Those in the `css` of a style attribute that bear on what is seen."""
    return _relevant(StyleDeclaration.parse(css))


def simple_rules(css: str) -> dict[str, Declarations]:
    """The declarations of a style sheet for each lone class (".name"), id ("#name") or element."""
    rules: dict[str, Declarations] = {}
    for rule in StyleSheet(css).rules:
        style = _relevant(rule.style)
        for selector in rule.selector_text.split(",") if style else ():
            if match := _SIMPLE_SELECTOR.fullmatch(selector.strip()):
                rules.setdefault(match[1] or match[2].lower(), {}).update(style)
    return rules


def _relevant(style: StyleDeclaration) -> Declarations:
    return {name: style[name].lower()[:64] for name in _PROPERTIES.intersection(style)}


def _number(style: Mapping[str, str], name: str, default: float) -> float:
    """The value of a property, in pixels if it is a length."""
    match = _LENGTH.match(style[name]) if name in style else None
    return float(match[1]) * _PIXELS.get(match[2], 1.0) if match else default


def _colour(value: str) -> Colour | None:
    if match := _RGB.match(value):
        return _CLEAR if match[4] and not match[4].strip("0.%") else tuple(map(int, match.groups()[:3]))
    if match := _HEX.match(value):
        return tuple(bytes.fromhex(match[1] if len(match[1]) == 6 else "".join(digit * 2 for digit in match[1])))
    return None if value in ("", "inherit", "none") else _NAMED.get(value, value)
