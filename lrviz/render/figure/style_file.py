"""Reads the fonts and colours of a matplotlib style file, for `--mplstyle`."""

import re
import warnings
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

from matplotlib import RcParams, rcParamsDefault
from matplotlib.font_manager import fontManager

from lrviz.errors import LrvizError, LrvizWarning
from lrviz.words import join_words

# The field of `Colours` that each of matplotlib's settings goes to.
_COLOUR_FIELDS = {
    "text.color": "text",
    "xtick.color": "muted",
    "axes.edgecolor": "faint",
    "axes.facecolor": "panel",
    "figure.facecolor": "page",
    "grid.color": "grid",
}
_GENERIC_FAMILIES = ("serif", "sans-serif", "monospace", "cursive", "fantasy")
_COLOUR_CYCLE = "axes.prop_cycle"
_USED_SETTINGS = (
    *_COLOUR_FIELDS,
    "lines.linewidth",
    _COLOUR_CYCLE,
    "font.size",
    "font.family",
    *(f"font.{family}" for family in _GENERIC_FAMILIES),
)
# A comment starts at a # outside double quotes.
_SETTING = re.compile(r'\s*(?P<name>[\w.-]+)\s*:(?P<value>(?:"[^"]*"|[^#])*)')
_PLAIN_CYCLER = re.compile(r"""(?:cycler\b|\w+ *=|'[^'\\]*'|"[^"\\]*"|None|[-+\s\d.,()[\]])*""")


class StyleFile(NamedTuple):
    """What a matplotlib style file sets. None stands for what it leaves alone."""

    colours: Mapping[str, Any]  # by the fields of `Colours`
    font_size: float | None
    font_family: str | None
    line_width: float | None


def read_style_file(path: str) -> StyleFile:
    """Read the colours, the font and the line width from a matplotlib style file."""
    settings = _read_settings(path)
    colours = {field: settings[name] for name, field in _COLOUR_FIELDS.items() if name in settings}
    if _COLOUR_CYCLE in settings and "color" in settings[_COLOUR_CYCLE].keys:
        colours["palette"] = settings[_COLOUR_CYCLE].by_key()["color"]
    names_a_font = "font.family" in settings or "font.sans-serif" in settings
    return StyleFile(
        colours=colours,
        font_size=settings.get("font.size"),
        font_family=_choose_font(settings, path) if names_a_font else None,
        line_width=settings.get("lines.linewidth"),
    )


def _read_settings(path: str) -> dict[str, Any]:
    """Read the settings that lrviz uses. matplotlib checks and converts each value."""
    try:
        text = Path(path).read_text(encoding="utf-8-sig", errors="replace")
    except OSError as error:
        raise LrvizError(f"cannot read {path}: {error.strerror}") from None
    settings: Any = RcParams()
    for number, line in enumerate(text.splitlines(), start=1):
        setting = _SETTING.match(line)
        if not setting or setting["name"] not in _USED_SETTINGS:
            continue
        name = setting["name"]
        value = setting["value"].strip()
        if value.startswith('"') and value.endswith('"'):
            value = value[1:-1]
        # Some releases of matplotlib pass this value to eval(), and lrviz runs no user's code.
        if name == _COLOUR_CYCLE and not _PLAIN_CYCLER.fullmatch(value):
            raise LrvizError(
                f"{path}:{number}: {name} is not a plain list of colours",
                "write it as cycler('color', ['0072b2', 'e69f00'])",
            )
        try:
            settings[name] = value
        except ValueError as error:
            raise LrvizError(f"{path}:{number}: {error}") from None
    if not settings:
        raise LrvizError(
            f"{path} sets no font and no colour",
            "name a matplotlib style file, with lines such as font.family: serif",
        )
    return dict(settings)


def _choose_font(settings: Mapping[str, Any], path: str) -> str:
    """Return the first installed font that a style file's settings name, or warn and pick one."""
    wanted: list[str] = []
    defaults: Mapping[Any, Any] = rcParamsDefault
    for family in settings.get("font.family", ["sans-serif"]):
        if family in _GENERIC_FAMILIES:
            wanted += settings.get(f"font.{family}", defaults[f"font.{family}"])
        else:
            wanted.append(family)
    installed = {font.name.lower(): font.name for font in fontManager.ttflist}
    for name in wanted:
        if name.lower() in installed:
            return installed[name.lower()]
    # matplotlib ships both of these.
    substitute = "DejaVu Serif" if "serif" in settings.get("font.family", ()) else "DejaVu Sans"
    message = (
        f"{path} asks for the font {join_words(wanted, 'or')}, which is not installed. "
        f"The figure uses {substitute}"
    )
    warnings.warn(message, LrvizWarning, stacklevel=2)
    return substitute
