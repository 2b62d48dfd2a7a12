"""Reads the fonts and colours of a matplotlib style file, for `--mplstyle`."""

import re
import warnings
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from matplotlib import RcParams, rcParamsDefault
from matplotlib.font_manager import fontManager

from lrviz.errors import LrvizError, LrvizWarning
from lrviz.words import join_words

# Each of matplotlib's settings that is a field of Style as it stands.
_FIELDS = {
    "lines.linewidth": "line",
    "text.color": "ink",
    "xtick.color": "grey",
    "axes.edgecolor": "faint",
    "axes.facecolor": "ground",
    "figure.facecolor": "page",
    "grid.color": "grid",
}
_GENERIC_FAMILIES = ("serif", "sans-serif", "monospace", "cursive", "fantasy")
_COLOUR_CYCLE = "axes.prop_cycle"
_USED_SETTINGS = (
    *_FIELDS,
    _COLOUR_CYCLE,
    "font.size",
    "font.family",
    *(f"font.{family}" for family in _GENERIC_FAMILIES),
)
# A comment starts at a # outside double quotes.
_SETTING = re.compile(r'\s*([\w.-]+)\s*:((?:"[^"]*"|[^#])*)')
_PLAIN_CYCLER = re.compile(r"""(?:cycler\b|\w+ *=|'[^'\\]*'|"[^"\\]*"|None|[-+\s\d.,()[\]])*""")


def read_style_file(path: str) -> dict[str, Any]:
    """Return the fields of a Style that the file sets."""
    settings = _read_settings(path)
    fields = {field: settings[name] for name, field in _FIELDS.items() if name in settings}
    if "font.size" in settings:
        fields["em"] = settings["font.size"]
    if _COLOUR_CYCLE in settings and "color" in settings[_COLOUR_CYCLE].keys:
        fields["palette"] = settings[_COLOUR_CYCLE].by_key()["color"]
    if "font.family" in settings or "font.sans-serif" in settings:
        fields["family"] = (_choose_font(settings, path),)
    return fields


def _read_settings(path: str) -> dict[str, Any]:
    """Read the settings that lrviz uses. matplotlib checks and converts each value."""
    try:
        text = Path(path).read_text(encoding="utf-8-sig", errors="replace")
    except OSError as error:
        raise LrvizError(f"cannot read {path}: {error.strerror}") from None
    settings: Any = RcParams()
    for number, line in enumerate(text.splitlines(), start=1):
        setting = _SETTING.match(line)
        if not setting or setting[1] not in _USED_SETTINGS:
            continue
        name = setting[1]
        value = setting[2].strip()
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
    """Return the first font of the file that is installed."""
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
