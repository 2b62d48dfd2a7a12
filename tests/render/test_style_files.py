"""`--mplstyle`, and that every command takes the same options for its figure."""

from pathlib import Path

import pytest
from matplotlib.colors import to_hex
from PIL import Image
from support import DATA, SAMPLES, cli, openpcdet, said, write

import lrviz

STYLE = """\
font.family : serif  # as the journal asks
font.serif: No Such Font, STIXGeneral
font.size: 9
axes.prop_cycle: cycler('color', ['0C5DA5', '00B945']) + cycler(ls=['-', '--'])
axes.facecolor: "#eeeeee"
text.usetex: True
"""


@pytest.fixture
def run():
    return lrviz.simulate(SAMPLES / "openpcdet_onecycle.yaml", samples=100)


@pytest.mark.parametrize("start", ["", "\ufeff"], ids=["plain", "with a BOM"])
def test_a_style_file_sets_fonts_and_colours_and_keeps_the_size(run, start):
    path = write(start + STYLE.replace("\n", "\r\n"), "journal.mplstyle")
    figure = lrviz.figure(run, style="paper", mplstyle=Path(path))
    panel = figure.axes[0]
    (curve,) = [line for line in panel.lines if line.get_gid() == "rate"]
    assert to_hex(curve.get_color()) == "#0c5da5"
    assert to_hex(panel.get_facecolor()) == "#eeeeee"
    assert panel.yaxis.label.get_fontname() == "STIXGeneral"
    assert panel.yaxis.label.get_fontsize() == 9
    assert figure.get_figwidth() == 3.3


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("\ntext.color: nocolour", "s.mplstyle:2:"),
        ("axes.prop_cycle: cycler('color', [c for c in 'rgb'])", "not a plain list of colours"),
        ("axes.prop_cycle: cycler('color', 'r g'.split())", "not a plain list of colours"),
        ("epochs: 100", "sets no font and no colour"),
    ],
)
def test_a_faulty_style_file_is_named_and_nothing_is_written(text, message):
    style = write(text, "s.mplstyle")
    result = cli("plot", write(openpcdet()), "--samples", 100, "--mplstyle", style, "-o", "a.png")
    assert message in said(result.stderr)
    assert not Path("a.png").exists()


def test_a_font_that_is_not_installed_is_named(run):
    with pytest.warns(UserWarning, match="No Such Font, which is not installed"):
        lrviz.figure(run, mplstyle=write("font.family: No Such Font", "s.mplstyle"))


COMMANDS = {
    "plot": (["config.yaml", "--samples", 100], []),
    "adapt": (["config.yaml", "--samples", 100, "--epochs", 40], []),
    "verify": ([DATA / "runs/openpcdet/head-resumed"], []),
    "check": (["--samples", 100], ["yolo", "train", "model=yolo11n.pt", "optimizer=SGD"]),
}


@pytest.mark.parametrize("command", COMMANDS)
def test_every_command_takes_the_figures_options(command):
    write(openpcdet())
    first, last = COMMANDS[command]
    look = ["--style", "paper", "--size", "4x3", "--title", "T", "--x", "progress", "--log"]
    look += ["--panels", "lr", "--mplstyle", write("figure.facecolor: ff0000", "s.mplstyle")]
    cli(command, *first, *look, "-o", "a.png", *last)
    picture = Image.open("a.png").convert("RGB")
    assert picture.size == (1200, 900)
    assert picture.getpixel((0, 0)) == (255, 0, 0)
    without_figure = cli(command, *first, "--style", "paper", "-o", "a.csv", *last)
    assert "--style is for the figure" in without_figure.stderr
