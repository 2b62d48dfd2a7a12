"""The stand-ins against what torch did with the scripts of scripts/record_torch_loops.py."""

import json
from pathlib import Path

import pytest

from lrviz.source import Source
from lrviz.trainers.common.code.loop import Gap, LoopRates, find_loop
from lrviz.workspace.tracing.interpreter import World
from lrviz.workspace.tracing.tracer import trace

RECORDED = Path(__file__).parents[2] / "data/torch_loops.jsonl"
CASES = [json.loads(line) for line in RECORDED.read_text().splitlines()]
SAMPLES = 11
EPOCHS = 7


def close_to(expected):
    return pytest.approx(expected, rel=1e-9, abs=1e-15)


def read_rates(script):
    script_trace = trace(Source("train.py", script), World(words=[]))
    if script_trace.lost_optimizers:
        return Gap(script_trace.lost_optimizers[0].what)
    loop = find_loop(script_trace)
    return loop if isinstance(loop, Gap) else LoopRates(loop, lambda name: None, SAMPLES)


@pytest.mark.parametrize("case", CASES, ids=range(len(CASES)))
def test_a_rate_is_equal_to_torchs_or_a_gap(case):
    rates = read_rates(case["script"])
    if isinstance(rates, Gap):
        assert not case["is_usual"], rates
        return
    counts = [rates.count_batches(epoch) for epoch in range(rates.count_epochs())]
    steps = [rates.at(epoch, batch) for epoch, count in enumerate(counts) for batch in range(count)]
    gaps = [lr for lr, _, _ in steps if isinstance(lr, Gap)]
    table = rates.tabulate(counts)
    assert not (gaps and case["is_usual"]), gaps[0]

    for (lr, momentum, _), real_lr, real_momentum in zip(
        steps, case["lr"], case["momentum"], strict=False
    ):
        assert isinstance(lr, Gap) or lr == close_to(real_lr)
        if momentum is None:
            assert real_momentum is None or not case["is_usual"]
        else:
            assert momentum == close_to(real_momentum)
    if "crash" in case:
        assert gaps
    else:
        assert len(steps) == len(case["lr"])
        assert not any(gap.is_crash for gap in gaps)

    # A table steps through the loop, so it may know rates for which there is no formula.
    if isinstance(table, Gap):
        assert gaps
    else:
        assert "crash" not in case
        assert list(table[0]) == close_to(case["lr"])
        assert table[1] is None or list(table[1]) == close_to(case["momentum"])
    if not gaps:
        momenta = [momentum for _, momentum, _ in steps]
        assert table[1] is not None or None in momenta


def test_a_one_cycle_that_is_stepped_too_often_crashes():
    case = next(case for case in CASES if case.get("crash") == "ValueError")
    gap = read_rates(case["script"]).tabulate([3] * EPOCHS)
    assert gap.is_crash
    assert "total_steps" in gap.message
