"""Rows for `verify`."""

import re
import shutil
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

from work import HERE, Bench, Row, lrviz

RUNS = HERE.parent.parent / "tests/data/runs"


def rows(bench: Bench) -> Iterator[Row]:
    def prepare() -> None:
        _write_long_run(bench, iterations=250_000)

    ours, loading = lrviz("verify", "run"), bench.script("load_events", "run/tensorboard")
    yield Row("Verify, 1M events", ours, "`EventAccumulator`", loading, 1 / 10, prepare=prepare)
    yield Row("Verify 1M events to PNG", lrviz("verify", "run", "-o", "a.png"), prepare=prepare)
    recorded = bench.configs.parents[3] / "runs/openpcdet/public-kitti-clean-80ep"

    def copy_runs() -> None:
        _copy_runs(bench, recorded)

    for command in ("plot", "verify"):
        ours = lrviz(command, "sweep")
        one = lrviz(command, "sweep/0")
        yield Row(f"`{command}` of 20 runs", ours, "one run", one, 3, prepare=copy_runs)
    for run in sorted(RUNS.iterdir()):
        yield Row(f"Verify a short {run.name} run", lrviz("verify", min(run.iterdir())))


def _write_long_run(bench: Bench, iterations: int) -> None:
    """A recorded log's opening, lengthened, beside four events an iteration."""
    recorded = next((RUNS / "openpcdet").glob("*head-resumed/train_*.log"))
    opening = re.split(r"(?<=\n)(?=.*Train: )", recorded.read_text())[0]
    opening = re.sub(r"(?m)^.*==> .*\n", "", opening)
    opening = re.sub(r"(epochs +)\d+", r"\g<1>100", opening)
    opening = re.sub(r"(dataset: )\d+", rf"\g<1>{iterations * 4 // 100}", opening)
    run = bench.folder / "run"
    run.mkdir()
    (run / "train_20200101-000000.log").write_text(opening)
    subprocess.run(bench.script("write_events", run / "tensorboard", iterations), check=True)
    verdict = subprocess.run(lrviz("verify", run, "--format", "json"), capture_output=True)
    if b'"verdict": "match"' not in verdict.stdout:
        sys.exit(f"the long run does not verify: {verdict.stdout[:2000]!r} {verdict.stderr!r}")


def _copy_runs(bench: Bench, recorded: Path) -> None:
    """Twenty copies of a public run, as a sweep would leave them."""
    for number in range(20):
        shutil.copytree(recorded, bench.folder / f"sweep/{number}")
