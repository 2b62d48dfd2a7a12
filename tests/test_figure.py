"""The figure, measured as matplotlib lays it out."""

from itertools import combinations

import numpy as np
import pytest
from matplotlib.figure import Figure
from support import SAMPLES, dota, openpcdet, write

import lrviz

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


def drawn(text, options, log=False, name="config.yaml"):
    return lrviz.figure(lrviz.simulate(write(text, name), **{"samples": 100} | options), log=log)


def words(figure):
    return [text.get_text() for text in (*figure.texts, *figure.axes[0].texts)]


def assert_nothing_touches(figure):
    figure.set_dpi(150)  # as a PNG is written
    figure.draw_without_rendering()
    axes = figure.axes[0]
    labels = [text.get_window_extent() for text in axes.texts]
    insets = [inset.get_tightbbox() for inset in axes.child_axes]
    ticks = [
        label.get_window_extent()
        for panel in figure.axes
        for axis in (panel.xaxis, panel.yaxis)
        for tick in axis._update_ticks()
        for label in (tick.label1, tick.label2)
        if label.get_visible() and label.get_text()
    ]
    outside = [*ticks, *(text.get_window_extent() for text in figure.texts)]
    for a, b in combinations([*labels, *insets, *outside], 2):
        assert not a.padded(-1).overlaps(b)
    for box in outside:
        assert figure.bbox.fully_contains(*box.p0)
        assert figure.bbox.fully_contains(*box.p1)
    for box in (*labels, *insets):
        assert axes.bbox.padded(-2).fully_contains(*box.p0)
        assert axes.bbox.padded(-2).fully_contains(*box.p1)
        for line in axes.lines:
            path = line.get_path().transformed(line.get_transform())
            if line.get_gid() == "key-points":
                assert not box.padded(11).count_contains(path.vertices)
            else:
                clearance = 0 if line.get_gid() == "leader" else 2
                assert not path.intersects_bbox(box.padded(clearance), filled=False)


@pytest.mark.parametrize("log", [False, True])
@pytest.mark.parametrize("shape", SHAPES)
def test_every_key_point_is_labelled_and_no_label_touches_anything(shape, log):
    figure = drawn(*SHAPES[shape], log)
    claims = " ".join(
        text.get_text() for text in figure.axes[0].texts if text.get_weight() == "bold"
    )
    assert all(name in claims for name in ("low_lr", "lr_max", "lr_end"))
    assert_nothing_touches(figure)


def test_a_long_name_and_long_warnings_stay_on_the_page():
    assert_nothing_touches(drawn(openpcdet(LR="3e-3", SCHEDULER="x"), {}, name="W" * 200 + ".yaml"))


@pytest.mark.parametrize("runs", [2, 20])
def test_an_overlay(runs):
    sweep = {"OPTIMIZATION.LR": [n / 1000 for n in range(1, runs + 1)]}
    figure = lrviz.figure(*lrviz.compare(write(openpcdet()), samples=100, sweep=sweep))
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
    figure = drawn(*SHAPES["short warm-up"])
    moves = np.diff(figure.axes[0].lines[0].get_xydata(), axis=0)
    assert (moves == 0).any(axis=1).all()
    assert {"drops to 5e-5", "iteration 900,000", "drops to 5e-6", "epoch 52"} <= set(words(figure))
    (inset,) = figure.axes[0].child_axes
    assert inset.get_xlim() == (0, 2 * 999)


def test_a_resumed_run_is_drawn_with_its_first_launch_and_the_unbroken_one():
    unbroken, first, resumed = drawn(*SHAPES["resumed"]).axes[0].lines[:3]
    spans = [(line.get_xdata()[0], line.get_xdata()[-1]) for line in (unbroken, first, resumed)]
    assert spans == [(0, 60), (0, 50), (50, 60)]


def test_the_points_drawn_do_not_grow_with_the_run():
    assert len(drawn(*SHAPES["at the limit"]).axes[0].lines[0].get_xdata()) < 2000
