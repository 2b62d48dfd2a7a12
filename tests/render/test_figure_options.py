"""Styles, sizes, unlike runs and the caller's axes."""

import gc
import json
import os
import re
from concurrent.futures import ThreadPoolExecutor
from itertools import combinations
from pathlib import Path

import matplotlib
import pytest
from matplotlib.colors import to_rgb
from matplotlib.figure import Figure
from PIL import Image
from support import SAMPLES, cli, dota, openpcdet, process, rows, said, write

import lrviz

ONE_CYCLE = SAMPLES / "openpcdet_onecycle.yaml"
STEP = SAMPLES / "dota_step.yaml"
DECAYING = """
train_cfg = dict(by_epoch=False, max_iters=100)
optim_wrapper = dict(optimizer=dict(type="SGD", lr=0.1, momentum=0.9, weight_decay=0.04))
param_scheduler = dict(
    type="MultiStepParamScheduler", param_name="weight_decay", by_epoch=False, milestones=[50]
)
"""


def svg_text(*args):
    result = cli("plot", *args, "-o", "a.svg")
    assert result.exit_code == 0, result.stderr
    return re.findall(r">([^<]+)</text>", Path("a.svg").read_text(encoding="utf-8"))


def runs(*args):
    return json.loads(cli("plot", *args, "--format", "json").stdout)["runs"]


@pytest.fixture
def pair():
    return lrviz.compare(ONE_CYCLE, STEP, samples=[100, 1000])


def test_a_papers_figure_has_its_size_exactly_and_no_type_3_font():
    options = ("--samples", 100, "--style", "paper", "--size", "3.3x2.1")
    cli("plot", ONE_CYCLE, *options, "-o", "a.pdf", "-o", "a.png")
    lrviz.figure(lrviz.simulate(ONE_CYCLE, samples=100), size=(3.3, 2.1)).savefig("b.pdf")
    for pdf in (Path("a.pdf").read_bytes(), Path("b.pdf").read_bytes()):
        assert b"/MediaBox [ 0 0 237.6 151.2 ]" in pdf
        assert b"/FontFile2" in pdf
        assert b"/Type3" not in pdf
    with Image.open("a.png") as picture:
        assert picture.size == (990, 630)


def test_twenty_lines_differ_without_their_colours():
    sweep = {"OPTIMIZATION.LR": [n / 1000 for n in range(1, 21)]}
    figure = lrviz.figure(lrviz.compare(ONE_CYCLE, samples=100, sweep=sweep), style="paper")
    looks = [(line._unscaled_dash_pattern, line.get_marker()) for line in figure.axes[0].lines]
    assert len(looks) == 20
    assert all(a != b for a, b in combinations(looks, 2))


def test_a_slides_type_is_large(pair):
    figure = lrviz.figure(pair[0], style="slide")
    assert min(text.get_fontsize() for text in figure.axes[0].texts) >= 16
    assert figure.axes[1].get_xticklabels()[0].get_fontsize() >= 18


def test_the_users_title_and_labels_are_drawn_as_typed():
    both = (ONE_CYCLE, STEP, "--samples", 100, "--label", "ours, 1/10", "--label", "$base$")
    assert {"Two recipes", "ours, 1/10", "$base$"} <= set(svg_text(*both, "--title", "Two recipes"))
    assert "2 runs compared" in svg_text(*both)
    assert "2 runs compared" not in svg_text(*both, "--title", "")
    assert {row["run"] for row in rows(*both)} == {"ours, 1/10", "$base$"}
    assert "a/b" in svg_text(ONE_CYCLE, "--samples", 100, "--label", "a/b", "--style", "paper")


def test_run_options_pair_with_the_configs_in_order():
    plotted = runs(ONE_CYCLE, STEP, "--samples", 100, "--samples", 1000, "--batch-size", 10)
    assert [run["iterations"] for run in plotted] == [10 * 100, 100 * 60]


def test_one_config_twice_is_named_by_its_options():
    keys = ("--set", "OPTIMIZATION.LR=0.1", "--set", "OPTIMIZATION.LR=0.2")
    plotted = runs(ONE_CYCLE, ONE_CYCLE, "--samples", 100, "--gpus", 1, "--gpus", 4, *keys)
    assert [(r["name"], r["iterations"], r["key_points"]["lr_max"]["lr"]) for r in plotted] == [
        ("gpus=1, LR=0.1", 2000, pytest.approx(0.1)),
        ("gpus=4, LR=0.2", 500, pytest.approx(0.2)),
    ]


@pytest.mark.parametrize(
    ("x", "name", "ends"),
    [
        (None, "epoch", [100, 60]),
        ("iteration", "iteration", [2000, 60_000]),
        ("progress", "share of the run", [1, 1]),
    ],
)
def test_x_sets_the_name_and_the_range_of_the_main_axis(pair, x, name, ends):
    (axes,) = lrviz.figure(pair, x=x, style="paper", panels="lr").axes
    assert (axes.get_xlabel(), [line.get_xdata()[-1] for line in axes.lines]) == (name, ends)


def test_the_launches_of_a_resumed_run_share_its_progress():
    run = lrviz.simulate(
        ONE_CYCLE, samples=100, epochs=200, resume_epoch=50, before={"epochs": 100}
    )
    rates = [
        line for line in lrviz.figure(run, x="progress").axes[0].lines if line.get_gid() == "rate"
    ]
    assert [tuple(line.get_xdata()[[0, -1]]) for line in rates] == [(0, 0.5), (0, 0.25), (0.25, 1)]


def test_weight_decay_gets_a_panel_a_column_and_a_line_where_it_moves():
    config = write(DECAYING, "decaying.py")
    run = lrviz.simulate(config)
    names = [axes.get_ylabel() for axes in lrviz.figure(run).axes]
    assert names == ["learning rate", "momentum", "weight decay"]
    assert [a.get_ylabel() for a in lrviz.figure(run, panels=["weight_decay"]).axes] == names[2:]
    assert run.weight_decay[[49, 50]].tolist() == pytest.approx([0.04, 0.004])
    assert [*rows(config)[0].items()][-1] == ("weight_decay", "0.04")
    assert "weight decay: 0.04 → 0.004" in cli("plot", config, "--no-file").stdout


def test_a_run_counted_in_iterations_has_no_epochs():
    config = write(DECAYING, "decaying.py")
    assert not [text for text in svg_text(config) if "epoch" in text]
    assert "epoch" not in cli("plot", config, "--no-file").stdout.partition("key point")[2]
    assert "counts only iterations" in said(cli("plot", config, "--x", "epoch").stderr)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ("--samples 5", "--samples has 2 values for 1 config"),
        ("--set OPTIMIZATION.LR=1 --set OPTIMIZATION.LR=2", "--set has 2 values for 1 config"),
        ("--sweep gpus=1,2 --sweep gpus=4,8", "--sweep gpus is given 2 times"),
        ("--sweep batch-size=1,2 --sweep batch_size=4,8", "would replace"),
        ("--sweep LR=1,2 --sweep OPTIMIZATION.LR=3,4", "would replace"),
        ("--sweep gpus=1,2 --gpus 4", "would replace"),
        ("--sweep OPTIMIZATION.LR=1,2 --set OPTIMIZATION.LR=3", "would replace"),
        ("--label a --label b", "2 labels for 1 run"),
        ("--sweep gpus=1,2 --label a", "1 label for 2 runs"),
        ("--style paper --style slide", "--style is given 2 times"),
        ("--style paper -o a.csv", "--style is for the figure"),
        ("--size 4x3 --no-file", "--size is for the figure"),
        ("--title= --format json", "--title is for the figure"),
        ("--log --format json", "--log is for the figure"),
        ("--panels lr --no-file", "--panels is for the figure"),
        ("--panels lr,weight_decay", "no scheduler changes it"),
        ("--panels rate", "takes lr, momentum or weight_decay"),
        ("--panels momentum --log", "add lr to --panels"),
        ("--size 3.3", "a width and a height"),
        ("--size 800x600", "1 to 40 inches"),
        ("--size nanx2", "1 to 40 inches"),
        ("--size 1x1 -o a.csv -o a.png", "try --size"),
    ],
)
def test_no_option_is_accepted_and_ignored(options, cause):
    result = cli("plot", ONE_CYCLE, "--samples", 100, *options.split())
    assert (result.exit_code, result.stdout, os.listdir()) == (2, "", [])
    assert cause in said(result.stderr)


def test_other_commands_refuse_a_repeated_run_option():
    result = cli("audit", ONE_CYCLE, "--samples", 1, "--samples", 2)
    assert (result.exit_code, "--samples is given 2 times" in result.stderr) == (2, True)


def test_without_a_figure_an_axis_option_gets_the_chart():
    assert "100%" in cli("plot", STEP, "--samples", 100, "--x", "progress", "--no-file").stdout


def test_the_callers_axes_keep_their_style(pair):
    style = {"font.family": "serif", "lines.linewidth": 3, "axes.facecolor": "#eeeeee"}
    with matplotlib.rc_context(style):
        figure = Figure(layout="constrained")
        ax, other = figure.subplots(2)
        ax.set(ylabel="mine", title="kept", prop_cycle=matplotlib.cycler(color=["red", "green"]))
        ax.plot([0, 200], [0, 0.01])
        assert lrviz.figure(pair[0], ax=ax) is figure
    line = ax.lines[1]
    assert (line.get_color(), line.get_linewidth()) == ("green", 3)
    assert (ax.get_ylabel(), ax.get_title(), ax.get_xlabel()) == ("mine", "kept", "epoch")
    assert (ax.get_facecolor()[:3], ax.get_xlim()[1] > 200) == (to_rgb("#eeeeee"), True)
    assert {text.get_fontfamily()[0] for text in ax.texts} == {"serif"}
    assert (figure.axes, [*other.lines], figure.artists) == ([ax, other], [], [])


def test_a_second_run_in_the_same_axes_makes_an_overlay(pair):
    ax = Figure().subplots()
    for run, name in zip(pair, ("a", "_b"), strict=True):
        lrviz.figure(run, ax=ax, label=name)
    assert [text.get_text().strip("\u200b") for text in ax.get_legend().get_texts()] == ["a", "_b"]
    assert (len({line.get_color() for line in ax.lines}), len(ax.lines), [*ax.texts]) == (2, 2, [])


def test_several_axes_take_a_panel_each(pair):
    axes = Figure().subplots(3)
    lrviz.figure(pair[0], ax=axes[:2])
    assert (axes[1].get_ylabel(), axes[1].lines[0].get_ydata().min()) == ("Adam β1", 0.85)
    for bad in ({"ax": axes}, {"ax": axes[0], "size": (4, 3)}, {"style": "poster"}):
        with pytest.raises(lrviz.LrvizError):
            lrviz.figure(pair, **bad)


def test_saving_from_threads_leaves_the_callers_settings(pair):
    names = [f"{n}.{kind}" for n in range(2) for kind in ("svg", "pdf", "png")]
    with matplotlib.rc_context({"font.size": 23, "savefig.bbox": "tight", "text.usetex": False}):
        before = matplotlib.rcParams.copy()
        with ThreadPoolExecutor(6) as pool:
            list(pool.map(lambda name: lrviz.save(pair, name), names))
        assert dict.items(matplotlib.rcParams) == dict.items(before)
    assert gc.isenabled()
    lrviz.save(pair, "usual.svg")
    assert Path("0.svg").read_bytes() == Path("usual.svg").read_bytes()


@pytest.mark.parametrize("backend", ["module://matplotlib_inline.backend_inline", "inline"])
def test_jupyters_backend_need_not_be_installed(backend):
    result = process("plot", write(dota()), "--samples", 100, env={"MPLBACKEND": backend})
    assert (result.returncode, result.stderr, Path("config_lr.png").exists()) == (0, b"", True)


def test_a_warning_about_the_curve_is_on_the_screen_figure_only():
    options = (write(openpcdet()), "--samples", 100, "--batch-size", 10, "--resume-epoch", 30)
    for style, is_shown in (("screen", True), ("paper", False)):
        text = " ".join(svg_text(*options, "--before", "batch-size=5", "--style", style))
        assert ("the rate jumps from 3e-3" in text) == is_shown
        assert "DECAY_STEP_LIST" not in text


def test_an_uncertainty_of_one_iteration_is_in_the_summary_but_not_on_the_figure():
    coco = "data={samples_per_gpu: 2, train: {type: CocoDataset}}"
    options = (SAMPLES / "mmcv_step.py", "--samples", 1000, "--set", coco)
    assert "Not certain: an epoch may have 501" in said(cli("plot", *options, "--no-file").stdout)
    assert "Not certain" not in " ".join(svg_text(*options))


def test_an_uncertainty_is_reported_once():
    coco = "data={samples_per_gpu: 2, train: {type: CocoDataset}}"
    result = cli("plot", SAMPLES / "mmcv_step.py", "--samples", 1000, "--set", coco, "--no-file")
    assert said(result.stdout).count("an epoch may have 501") == 1


def test_runs_that_were_simulated_one_by_one_are_told_apart():
    figure = lrviz.figure([lrviz.simulate(STEP, samples=100, gpus=n) for n in (None, 4)])
    names = [line.get_label() for line in figure.axes[0].lines if line.get_gid() == "rate"]
    assert names == ["dota_step.yaml", "dota_step.yaml, gpus=4"]


def test_an_error_in_a_comparison_names_its_config():
    result = cli("plot", ONE_CYCLE, STEP, "--samples", 100, "--set", "OPTIMIZATION.PCT_START=0.1")
    assert "error: dota_step.yaml: --set OPTIMIZATION.PCT_START" in said(result.stderr)


def test_a_second_run_in_a_style_of_ours_gets_another_line(pair):
    ax = Figure().subplots()
    for run in pair:
        lrviz.figure(run, ax=ax, style="paper")
    first, second = ax.lines
    assert first.get_color() != second.get_color()
    assert (first.get_linestyle(), second.get_linestyle()) == ("-", "--")


def test_labels_hide_nothing_in_twin_axes(pair):
    losses = Figure().subplots()
    (loss,) = losses.plot([0, 100], [2, 0.5])
    ax = losses.twinx()
    lrviz.figure(pair[0], ax=ax)
    path = loss.get_path().transformed(loss.get_transform())
    assert [path.intersects_bbox(t.get_window_extent(), filled=False) for t in ax.texts] == [0] * 3
    assert {patch.get_facecolor()[3] for patch in ax.patches} == {0}


def test_a_long_name_leaves_a_comparisons_numbers_on_one_line(monkeypatch):
    monkeypatch.setenv("COLUMNS", "80")
    name = "oriented-rcnn-le90_r50_fpn_amp-1x_dota.yaml"
    lines = cli("plot", write(dota(), name), STEP, "--samples", 100, "--no-file").stdout.split("\n")
    assert lines[lines.index(f"  {name}") + 1].split()[:4] == ["6,000", "5e-5", "5e-4", "5e-6"]


def test_letters_tell_the_runs_of_a_chart_without_colours():
    result = cli("plot", ONE_CYCLE, STEP, "--samples", 100, "--x", "progress", "--no-file")
    chart, _, table = result.stdout.partition("└")
    assert {"A", "B"} <= set(chart)
    assert "B  dota_step.yaml" in table


def colours_and_dashes(*configs, sweep):
    runs = lrviz.compare(*configs, samples=100, sweep=sweep)
    lines = lrviz.figure(runs, style="paper").axes[0].lines
    return [(line.get_color(), line.is_dashed()) for line in lines if line.get_gid() == "rate"]


def test_a_sweep_of_two_keys_gives_one_the_colours_and_the_other_the_dashes():
    lines = colours_and_dashes(ONE_CYCLE, sweep={"LR": [0.1, 0.2, 0.3], "gpus": [1, 2]})
    colours = ("#0072b2", "#e69f00", "#000000")
    assert lines == [(colour, is_dashed) for colour in colours for is_dashed in (False, True)]


@pytest.mark.parametrize(
    ("configs", "sweep"),
    [
        ([ONE_CYCLE], {"LR": [0.1], "gpus": [1, 2]}),
        ([ONE_CYCLE], {"epochs": [*range(10, 18)], "gpus": [1, 2]}),
        ([ONE_CYCLE, ONE_CYCLE], {"LR": [0.1, 0.2], "gpus": [1, 2]}),
    ],
)
def test_a_sweep_that_two_keys_cannot_tell_apart_changes_colour_with_each_line(configs, sweep):
    (first, _), (second, _), *_ = colours_and_dashes(*configs, sweep=sweep)
    assert first != second
