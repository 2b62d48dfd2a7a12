"""Finds installed fonts for the letters that a figure's own font lacks."""

import warnings
from collections.abc import Iterable, Iterator
from functools import cache
from typing import Any

from matplotlib import get_cachedir
from matplotlib.font_manager import FontProperties, fontManager, get_font
from matplotlib.text import Text

from lrviz.errors import LrvizWarning
from lrviz.words import shorten

_PREFERRED_FAMILIES = (
    "Noto Sans CJK",
    "Source Han Sans",
    "WenQuanYi",
    "Microsoft YaHei",
    "PingFang",
)
# These draw each letter as a box.
_PLACEHOLDER_FAMILIES = ("Last Resort", "LastResort", ".LastResort")


@cache
def find_font_file(family: tuple[str, ...], weight: Any, slant: Any) -> str:
    """Return the path of the installed font that matplotlib picks for this description."""
    return fontManager.findfont(FontProperties(family=family, weight=weight, style=slant))


def add_fallback_fonts(texts: Iterable[Text]) -> None:
    """Give each text the fonts that its letters need, and warn of letters that no font has."""
    missing = [letter for text in texts for letter in _add_fonts(text)]
    if missing:
        letters = shorten(" ".join(dict.fromkeys(missing)), 24)
        message = (
            f"no installed font has the letters {letters}, so a PNG or PDF shows boxes for them. "
            "Change the text with --title or --label, or install a font that has them. "
            f"After you install one, delete the fontlist files in {get_cachedir()}"
        )
        warnings.warn(message, LrvizWarning, stacklevel=2)


def _add_fonts(text: Text) -> list[str]:
    """Extend a text's list of fonts, and return the letters that are still missing."""
    if text.get_text().isascii():
        return []
    font = text.get_fontproperties().copy()
    families = list(font.get_family())
    missing = []
    for letter in filter(str.isprintable, dict.fromkeys(text.get_text())):
        if any(_can_draw(family, font, letter) for family in families):
            continue
        usable = (family for family in _find_families(letter) if _can_draw(family, font, letter))
        if family := next(usable, None):
            families.append(family)
        else:
            missing.append(letter)
    if families != font.get_family():
        font.set_family(families)
        font.set_file(None)  # with a file, matplotlib tries no other font
        text.set_fontproperties(font)
    return missing


def _can_draw(family: str, font: FontProperties, letter: str) -> bool:
    """Tell whether a family has a letter in the weight and the slant of `font`.

    A bold face may lack a letter that the regular one has.
    """
    return _has_letter(find_font_file((family,), font.get_weight(), font.get_style()), letter)


def _find_families(letter: str) -> Iterator[str]:
    """List the installed families that have a letter, with those like the figure's own first."""
    fonts = sorted(
        fontManager.ttflist,
        key=lambda font: (
            not font.name.startswith(_PREFERRED_FAMILIES),
            "Sans" not in font.name,
            font.name,
        ),
    )
    for font in fonts:
        if not font.name.startswith(_PLACEHOLDER_FAMILIES) and _has_letter(font.fname, letter):
            yield font.name


@cache
def _has_letter(file: str, letter: str) -> bool:
    """Tell whether a font file has a glyph for the letter. An unreadable file has none."""
    try:
        return bool(get_font(file).get_char_index(ord(letter)))
    except (OSError, RuntimeError):  # removed or damaged since matplotlib listed it
        return False
