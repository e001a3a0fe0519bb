"""Users' names as text in a picture: never a formula, of a length that fits, and in a font that has them."""

import functools
import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any

import matplotlib
from matplotlib import font_manager

_WIDEST = 44  # in Latin letters


def shown(names: Sequence[Any], order: Iterable[int] | None = None) -> list[str]:
    """Those at `order`, on a line each. A long one loses its middle, and is numbered if then like another."""
    numbers = range(len(names)) if order is None else order
    whole = {number: "".join(map(_visible, str(names[number]))) for number in numbers}
    short = {number: _shortened(text) for number, text in whole.items()}
    counts = Counter(short.values())
    return [
        f"{text} [{number}]" if counts[text] > 1 and text != whole[number] else text
        for number, text in short.items()
    ]


def width_of(text: str) -> int:
    return sum(1 + (unicodedata.east_asian_width(letter) in "WF") for letter in text)


def literal(texts: Iterable[str]) -> dict[str, Any]:
    """The properties of a matplotlib `Text` under which these are drawn as they are."""
    own = font_manager.findfont(font_manager.FontProperties())
    missing, families = (
        set(map(ord, "".join(texts))) - _letters_of(own),
        [*matplotlib.rcParams["font.family"]],
    )
    for font in font_manager.fontManager.ttflist if missing else ():
        is_plain = font.style == "normal" and font.weight == 400 and not font.name.startswith("Last Resort")
        if missing and is_plain and (found := missing & _letters_of(font.fname)):
            families.append(font.name)
            missing -= found
    return {"parse_math": False, "usetex": False, "fontfamily": families}


def _visible(letter: str) -> str:
    return repr(letter)[1:-1] if unicodedata.category(letter) in ("Cc", "Cs") else letter


def _shortened(text: str) -> str:
    if (width := width_of(text)) <= _WIDEST:
        return text
    half = _WIDEST * len(text) // (2 * width) - 1
    return f"{text[:half]}…{text[-half:]}"


@functools.lru_cache(maxsize=16)
def _letters_of(path: str) -> frozenset[int]:
    return frozenset(font_manager.get_font(path).get_charmap())
