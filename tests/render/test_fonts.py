"""Letters that the figure's own font lacks."""

import warnings
from pathlib import Path

import matplotlib
import pytest
from matplotlib.figure import Figure
from matplotlib.font_manager import fontManager
from support import SAMPLES, cli, said

import lrviz
from lrviz.render.figure import fonts

CONFIG = SAMPLES / "openpcdet_onecycle.yaml"
CIRCLED = "\N{CIRCLED LATIN CAPITAL LETTER A}"  # in matplotlib's STIX, and not in DejaVu Sans


@pytest.fixture(autouse=True)
def only_matplotlibs_fonts(monkeypatch):
    own = Path(matplotlib.get_data_path())
    bundled = [font for font in fontManager.ttflist if own in Path(font.fname).parents]
    monkeypatch.setattr(fontManager, "ttflist", bundled)


@pytest.mark.parametrize("option", [{"title": CIRCLED}, {"label": [CIRCLED]}])
@pytest.mark.parametrize("has_own_axes", [False, True])
def test_a_letter_is_taken_from_another_font(option, has_own_axes):
    ax = Figure().subplots() if has_own_axes else None
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        figure = lrviz.figure(lrviz.simulate(CONFIG, samples=100), ax=ax, **option)
        figure.draw_without_rendering()  # matplotlib warns here of each box
    assert not [warning for warning in caught if "font" in str(warning.message)]


def test_the_command_names_the_letters_that_no_font_has():
    result = cli("plot", CONFIG, "--samples", 100, "--title", "Rate 学习", "-o", "a.png")
    assert (result.exit_code, Path("a.png").exists()) == (0, True)
    assert said(result.stderr).startswith("warning: no installed font has the letters 学 习, so")


def test_the_api_warns_of_letters_that_no_font_has():
    with pytest.warns(UserWarning, match="no installed font has the letters 学,"):
        lrviz.figure(lrviz.simulate(CONFIG, samples=100), label=["学"])


def test_a_plain_title_searches_no_fonts(monkeypatch):
    searched = []
    monkeypatch.setattr(fonts, "_find_families", lambda letter: searched.append(letter) or [])
    lrviz.figure(lrviz.simulate(CONFIG, samples=100), title="Größe β")
    assert searched == []
