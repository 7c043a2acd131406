"""The fonts of figures.

Names are drawn in DejaVu Sans, and a character that it lacks in any font with TrueType outlines that Matplotlib finds.
Debian's fonts-wqy-microhei is one, and Noto CJK is not. If there is none, the figure spells the character as Python
does, and the report says which it is. Matplotlib notices a new font once fontlist-*.json is deleted from its cache.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache

import matplotlib
from fontTools.subset import Options
from matplotlib.font_manager import FontProperties, findfont, fontManager, get_font

_FONT = "DejaVu Sans"  # it comes with Matplotlib
_LAYOUT_TABLES = ["GSUB", "GPOS", "GDEF", "MATH", "kern"]


@cache
def _characters(family: str) -> frozenset[str]:
    """The characters that a font can draw. One without TrueType outlines has none, since a PDF would lack them."""
    font = get_font(findfont(FontProperties(family=[family])))
    profile = font.get_sfnt_table("maxp")
    return frozenset(map(chr, font.get_charmap()) if profile and profile["version"] == (1, 0) else ())


def families(names: str) -> list[str]:
    """The usual font, and then installed ones for the characters that it lacks."""
    chosen, missing = [_FONT], set(names) - _characters(_FONT)
    installed = {font.name for font in fontManager.ttflist if font.style == "normal" and font.weight == 400}
    for family in sorted(installed) if missing else ():
        if not family.startswith("Last Resort") and missing & _characters(family):  # that one has a box for everything
            chosen.append(family)
            missing -= _characters(family)
            if not missing:
                break
    return chosen


def drawable(name: str) -> str:
    """The name with each character that the current fonts lack spelt as Python escapes it."""
    fonts = [_characters(family) for family in matplotlib.rcParams["font.family"]]
    return "".join(c if any(c in font for font in fonts) else ascii(c)[1:-1] for c in name)


@contextmanager
def without_layout_tables() -> Iterator[None]:
    """A PDF places each glyph itself, and cutting these tables of its font down would take half of its time."""
    dropped = getattr(Options, "_drop_tables_default", [])
    dropped += _LAYOUT_TABLES
    try:
        yield
    finally:
        del dropped[-len(_LAYOUT_TABLES) :]
