"""The figure, measured as matplotlib lays it out."""

from itertools import combinations

import numpy as np
import pytest
from matplotlib.figure import Figure
from matplotlib.text import Text
from support import SAMPLES, dota, openpcdet, write

import lrviz
from lrviz.words import format_rate

STEPPED = {"OPTIMIZER": "adam", "LR_DECAY": 0.8}
SHAPES = {
    "usual": (openpcdet(), {}),
    "three iterations": (openpcdet(NUM_EPOCHS=1, PCT_START=0.4), {"samples": 15}),
    "100 million": (openpcdet(), {"samples": 5_000_000}),
    "at the limit": (openpcdet(), {"samples": 10**13}),
    "instant rise": (openpcdet(PCT_START=0.001), {}),
    "instant fall": (openpcdet(PCT_START=0.999), {}),
    "only rises": (openpcdet(PCT_START=40), {}),
    "starts above": (openpcdet(DIV_FACTOR=0.1), {}),
    "zero": (openpcdet(LR=0), {}),
    "negative": (openpcdet(LR=-0.1), {}),
    "tiny": (openpcdet(LR="1.0e-30"), {}),
    "stairs": (openpcdet(OPTIMIZER="adam_cosineanneal", WARMUP_ITER=30), {}),
    "constant": (openpcdet(**STEPPED, DECAY_STEP_LIST="[]"), {}),
    "ten decays": (openpcdet(**STEPPED, DECAY_STEP_LIST=[*range(9, 99, 9)]), {}),
    "99 decays": (openpcdet(**STEPPED, DECAY_STEP_LIST=[*range(1, 100)]), {}),
    "late decays": (dota(lr_step="'59.7,59.8,59.9'"), {"samples": 1000}),
    "early decays": (dota(lr_step="'0.1,0.2,0.3'", warmup_step=20), {"samples": 1000}),
    "short warm-up": (dota(), {"samples": 20_000}),
    "endless warm-up": (dota(warmup_step="1e3"), {}),
    "warm-up at 0": (dota(warmup_lr=0), {}),
    "a tall group": ("{epochs: 20, optimizer: AdamW, lr0: 0.001}", {"samples": 1411}),
    "four groups": ("{epochs: 20, optimizer: MuSGD, lr0: 0.01}", {"samples": 1411}),
    "resumed": (dota(), {"samples": 250, "resume_epoch": 50}),
    "overrun": (openpcdet(), {"batch_size": 100, "resume_epoch": 40, "before": {"batch-size": 1}}),
}


LOOKS = {
    "screen": {},
    "screen, log": {"log": True},
    "screen, small": {"size": (4.5, 3.2)},
    "screen, large": {"size": (16, 9), "x": "iteration"},
    "paper": {"style": "paper"},
    "paper, small": {"style": "paper", "size": (2.2, 1.9), "log": True},
    "paper, large": {"style": "paper", "size": (7, 3), "x": "progress", "title": "The schedule"},
    "slide": {"style": "slide", "log": True},
    "slide, small": {"style": "slide", "size": (5, 3.5), "x": "iteration"},
    "slide, large": {"style": "slide", "size": (13.33, 7.5)},
}


def simulate_text(text, options, name="config.yaml"):
    return lrviz.simulate(write(text, name), **{"samples": 100} | options)


def draw_shape(shape, **look):
    return lrviz.figure(simulate_text(*SHAPES[shape]), **look)


def texts(figure):
    """All that is written, but for the ticks' labels."""
    names = (axis.label for panel in figure.axes for axis in (panel.xaxis, panel.yaxis))
    artists = (*figure.artists, *names, *figure.axes[0].texts)
    return [text for text in artists if isinstance(text, Text) and text.get_text()]


def words(figure):
    return [text.get_text() for text in texts(figure)]


def tick_labels(*axes):
    return [
        label
        for axis in axes
        for tick in axis._update_ticks()
        for label in (tick.label1, tick.label2)
        if label.get_visible() and label.get_text()
    ]


def on_screen(line):
    return line.get_path().transformed(line.get_transform())


def assert_nothing_touches(figure):
    figure.set_dpi(figure.resolution)  # as a PNG is written
    figure.draw_without_rendering()
    point = figure.dpi / 72
    axes = figure.axes[0]
    ticks = tick_labels(*(axis for panel in figure.axes for axis in (panel.xaxis, panel.yaxis)))
    # A text's box has room for ascenders and descenders that the line above may share.
    boxes = {text: text.get_window_extent().padded(-0.5 * point) for text in texts(figure) + ticks}
    boxes |= {inset: inset.get_tightbbox() for inset in axes.child_axes}
    for (a, box), (b, other) in combinations(boxes.items(), 2):
        assert not box.overlaps(other), (a, b)
    for artist, box in boxes.items():
        frame = axes if artist in (*axes.texts, *axes.child_axes) else figure
        assert frame.bbox.count_contains(box.get_points()) == 2, artist
        assert not isinstance(artist, Text) or artist.get_fontsize() >= 7
        for line in (line for panel in figure.axes for line in panel.lines):
            if line.get_gid() == "key-points":
                radius = line.get_markersize() / 2 * point
                assert not box.padded(radius * 0.7).count_contains(on_screen(line).vertices), artist
            elif line.get_linestyle() != "None" and line.axes.bbox.overlaps(box):
                margin = 0 if line.get_gid() == "leader" else line.get_linewidth() / 2 * point
                assert not on_screen(line).intersects_bbox(box.padded(margin), filled=False), artist
    lines = [line for line in axes.lines if line.get_linestyle() != "None"]
    for a, b in combinations(lines, 2):
        if "leader" in (a.get_gid(), b.get_gid()):
            assert not on_screen(a).intersects_path(on_screen(b), filled=False)


@pytest.mark.parametrize("look", LOOKS)
@pytest.mark.parametrize("shape", SHAPES)
def test_every_key_point_is_labelled_and_no_label_touches_anything(shape, look):
    run = simulate_text(*SHAPES[shape])
    figure = lrviz.figure(run, **LOOKS[look])
    labels = [text.get_text().split(" = ") for text in figure.axes[0].texts]
    assert {format_rate(point.lr) for point in run.key_points.values()} <= {
        parts[-1] for parts in labels
    }
    if look in ("screen", "screen, log", "screen, large"):
        assert {*run.key_points} <= {part for parts in labels for part in parts}
    assert_nothing_touches(figure)


@pytest.mark.parametrize("shape", SHAPES)
def test_no_grid_line_crosses_a_label(shape):
    figure = draw_shape(shape)
    figure.draw_without_rendering()
    axes = figure.axes[0]
    opaque = [patch for patch in axes.patches if patch.get_facecolor() == (1, 1, 1, 1)]
    assert all(patch.get_zorder() > axes.yaxis.get_zorder() for patch in opaque)
    for box in (text.get_window_extent().padded(-1) for text in axes.texts):
        assert any(p.get_window_extent().count_contains(box.get_points()) == 2 for p in opaque)


BOXED_IN = {
    "under a steep decay": "type='ExponentialLR', gamma=0.7",
    "under the last stair": "type='PolyLR', power=0.9",
    "among waves": "type='CosineAnnealingLR', T_max=300, by_epoch=False",
}


@pytest.mark.parametrize("size", [None, (3.3, 2.1)])
@pytest.mark.parametrize("where", BOXED_IN)
def test_a_boxed_in_key_point_gets_no_leader_through_the_curve(where, size):
    warm_up = "dict(type='LinearLR', start_factor=0.001, by_epoch=False, end=500)"
    text = (SAMPLES / "mmengine_cyclic.py").read_text()
    text += f"param_scheduler = [{warm_up}, dict({BOXED_IN[where]})]"
    run = simulate_text(text, {"samples": 4000}, name="config.py")
    figure = lrviz.figure(run, style="paper", size=size)
    assert_nothing_touches(figure)
    values = {text.get_text().split(" = ")[-1] for text in figure.axes[0].texts}
    assert {format_rate(point.lr) for point in run.key_points.values()} <= values


def test_a_phase_s_name_gives_way_to_the_peak_s_label():
    resume = {"resume_epoch": 9, "batch_size": 8, "before": {"batch-size": 4}}
    run = lrviz.simulate(SAMPLES / "openpcdet_onecycle.yaml", samples=3000, **resume)
    figure = lrviz.figure(run, style="paper")
    assert_nothing_touches(figure)
    axes = figure.axes[0]
    (label,) = (text for text in axes.texts if text.get_text() == "lr_max = 3e-3")
    assert label.get_window_extent().transformed(axes.transData.inverted()).y0 > 3e-3


def test_neither_label_of_a_late_resume_shuts_in_the_other():
    resume = {"epochs": 300, "resume_epoch": 275, "batch_size": 8, "before": {"batch-size": 4}}
    run = lrviz.simulate(SAMPLES / "ultralytics_obb.yaml", samples=700, **resume)
    figure = lrviz.figure(run, style="slide", size=(11.5, 6.7))
    assert_nothing_touches(figure)
    assert sum(line.get_gid() == "leader" for line in figure.axes[0].lines) == 2


def test_a_bare_value_stands_on_the_level_that_it_names():
    axes = draw_shape("short warm-up", style="paper").axes[0]
    (label,) = (text for text in axes.texts if text.get_text() == "5e-5")
    assert 5e-5 < label.get_window_extent().transformed(axes.transData.inverted()).y0 < 1.5e-4


@pytest.mark.filterwarnings("ignore:Glyph", "ignore:no installed font")
def test_a_long_name_in_another_script_stays_on_the_page():
    assert_nothing_touches(lrviz.figure(simulate_text(openpcdet(), {}, name="配置" * 30 + ".yaml")))


@pytest.mark.parametrize("look", LOOKS)
def test_a_long_name_and_long_warnings_stay_on_the_page(look):
    run = simulate_text(openpcdet(LR="3e-3", SCHEDULER="x"), {}, name="W" * 200 + ".yaml")
    figure = lrviz.figure(run, **LOOKS[look])
    assert_nothing_touches(figure)
    if "paper" not in look:
        assert "W" in words(figure)[0]
        assert ".yaml · OpenPCDet" in words(figure)[0] or "small" in look


@pytest.mark.parametrize("look", LOOKS)
@pytest.mark.parametrize("runs", [3, 20])
def test_an_overlay_names_every_run_and_nothing_touches(runs, look):
    sweep = {"OPTIMIZATION.LR": [n / 1000 for n in range(1, runs + 1)]}
    compared = lrviz.compare(write(openpcdet()), samples=100, sweep=sweep)
    try:
        figure = lrviz.figure(compared, **LOOKS[look])
    except lrviz.LrvizError as error:
        assert (runs, "small" in look) == (20, True)
        figure = lrviz.figure(compared, **LOOKS[look] | {"size": error.help.split()[-1]})
    assert sum(word.startswith("LR=") for word in words(figure)) == runs
    assert_nothing_touches(figure)


def test_labels_give_name_value_position_and_origin():
    figure = lrviz.figure(lrviz.simulate(SAMPLES / "openpcdet_onecycle.yaml", samples=100))
    assert isinstance(figure, Figure)
    assert set(words(figure)) >= {
        "100 samples ÷ 5 per batch = 20 iterations × 100 epochs = 2,000",
        *("low_lr = 3e-4", "= LR / DIV_FACTOR", "iteration 0, epoch 0"),
        *("lr_max = 3e-3", "iteration 600, epoch 30"),
        *("lr_end = 3.378e-8", "heading for low_lr / 1e4 = 3e-8", "iteration 1,999, epoch 99"),
        *("warm-up", "annealing"),
    }
    (rings,) = (line for line in figure.axes[0].lines if line.get_gid() == "key-points")
    assert list(rings.get_xdata()) == [0, 30, 99.95]


def test_steps_are_vertical_and_labelled_and_a_short_warm_up_has_a_close_up():
    figure = draw_shape("short warm-up")
    moves = np.diff(figure.axes[0].lines[0].get_xydata(), axis=0)
    assert (moves == 0).any(axis=1).all()
    assert {"drops to 5e-5", "iteration 900,000", "drops to 5e-6", "epoch 52"} <= set(words(figure))
    (inset,) = figure.axes[0].child_axes
    assert inset.get_xlim() == (0, 2 * 999)


def test_a_resumed_run_is_drawn_with_its_first_launch_and_the_unbroken_one():
    unbroken, first, resumed = (draw_shape("resumed").axes[0].lines[n] for n in (0, 1, 3))
    spans = [(line.get_xdata()[0], line.get_xdata()[-1]) for line in (unbroken, first, resumed)]
    assert spans == [(0, 60), (0, 50), (50, 60)]


def test_the_points_drawn_do_not_grow_with_the_run():
    assert len(draw_shape("at the limit").axes[0].lines[0].get_xdata()) < 2000


def test_the_label_of_a_drop_is_not_beside_another_drop():
    # Resumed at epoch 50, with a drop at 45 in the first launch and one at 54 in the second.
    figure = draw_shape("resumed")
    axes = figure.axes[0]
    (label,) = (text for text in axes.texts if text.get_text() in ("drops to 5e-6", "5e-6"))
    box = label.get_window_extent().transformed(axes.transData.inverted())
    assert 50 < box.x0 < 54.5
    assert box.x1 > 54


def test_crowded_drops_are_listed():
    assert {"3 drops", "to 5e-6 at epoch 0.2, iteration 200"} <= set(
        words(draw_shape("early decays"))
    )


def test_a_constant_momentum_is_a_slim_strip():
    moving, constant = (draw_shape(shape).axes[1] for shape in ("usual", "short warm-up"))
    assert constant.bbox.height < moving.bbox.height / 3
    assert (constant.get_ylabel(), [*constant.get_yticks()]) == ("momentum", [0.9])


def test_ticks_share_one_unit_and_the_close_up_has_a_scale():
    axes = draw_shape("short warm-up").axes[0]
    assert [label.get_text() for label in tick_labels(axes.xaxis)][-3:] == ["0.8M", "1M", "1.2M"]
    assert [label.get_text() for label in tick_labels(axes.child_axes[0].yaxis)] == ["5e-5", "5e-4"]


def test_the_legend_has_only_lines_that_can_be_seen():
    same = lrviz.figure(simulate_text("{epochs: 20, optimizer: AdamW, warmup_bias_lr: 0}", {}))
    assert "weights, bias" in words(same)
    assert sum(line.get_gid() == "rate" for line in same.axes[0].lines) == 1
    assert "bias: peak 1e-1, off the scale; a log axis shows it" in words(
        draw_shape("a tall group")
    )
    assert "unbroken run" in words(draw_shape("overrun"))
    assert "unbroken run" not in words(
        lrviz.figure(simulate_text(openpcdet(), {"resume_epoch": 30}))
    )


def test_groups_lie_under_the_main_curve():
    main, *groups = (
        line for line in draw_shape("four groups").axes[0].lines if line.get_gid() == "rate"
    )
    assert len(groups) == 3
    assert all(line.get_zorder() < main.get_zorder() for line in groups)


def test_a_key_point_with_little_room_keeps_its_name():
    run = lrviz.simulate(SAMPLES / "mmcv_step.py", samples=12_800, epochs=100)
    assert {"low_lr", "8.333e-4"} <= set(words(lrviz.figure(run)))


def test_a_title_gives_up_the_mode_before_the_name():
    run = lrviz.simulate(SAMPLES / "openpcdet_onecycle.yaml", samples=100)
    assert words(lrviz.figure(run))[0] == "openpcdet_onecycle.yaml · OpenPCDet, adam_onecycle"
    assert words(lrviz.figure(run, style="slide"))[0] == "openpcdet_onecycle.yaml · OpenPCDet"
