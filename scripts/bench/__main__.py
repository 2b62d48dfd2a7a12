"""Times lrviz and its peers in turn, as whole processes, and prints Markdown tables."""

import argparse
import os
import platform
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

import audits
import launches
import logs
import plots
from work import Bench, Command, Row

TOPICS = (plots, audits, launches, logs)
ROUNDS = 5
SECONDS = 8  # a command gets no further round once it has had so many


class Cost(NamedTuple):
    seconds: float  # of CPU time
    megabytes: float
    elapsed: float  # seconds on the clock

    def __str__(self) -> str:
        return f"{self.seconds:.2f} s, {self.megabytes:,.0f} MB"


def once(command: Command, folder: Path) -> Cost:
    with tempfile.TemporaryFile() as log:
        start = time.perf_counter()
        child = subprocess.Popen(command, cwd=folder, stdout=subprocess.DEVNULL, stderr=log)
        _, status, usage = os.wait4(child.pid, 0)
        elapsed = time.perf_counter() - start
        child.returncode = os.waitstatus_to_exitcode(status)
        log.seek(0)
        printed = log.read().decode(errors="replace")
    # Linters exit with 1 when they find something.
    if child.returncode not in (0, 1) or "Traceback" in printed:
        sys.exit(f"{command} failed:\n{printed[-2000:]}")
    return Cost(usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024, elapsed)


def measure(rows: list[Row], folder: Path) -> dict[Command, Cost]:
    """Medians over rounds, each of which runs the commands in turn, so that drift hits all."""
    costs: dict[Command, list[Cost]] = {c: [] for row in rows for c in (row.ours, row.theirs) if c}
    for index in range(ROUNDS):
        print(f"round {index + 1} of {ROUNDS}", file=sys.stderr)
        for command, runs in costs.items():
            if sum(run.seconds for run in runs) < SECONDS:
                runs.append(once(command, folder))
    return {c: Cost(*map(statistics.median_low, zip(*r, strict=True))) for c, r in costs.items()}


def contest(row: Row, ours: Cost, theirs: Cost) -> str:
    if row.by_clock:
        ours = ours._replace(seconds=ours.elapsed)
        theirs = theirs._replace(seconds=theirs.elapsed)
    share = ours.seconds / theirs.seconds
    target, ratio = f"at most {row.most:g}x", f"{share:.2f}x"
    if row.most < 1:
        target, ratio = f"{1 / row.most:.0f}x faster", f"{1 / share:.1f}x faster"
    is_met = share <= row.most
    if row.memory:
        target += f", {row.memory:.0%} of its memory"
        is_met = is_met and ours.megabytes <= row.memory * theirs.megabytes
    if row.megabytes:
        target += f", {row.megabytes:g} MB"
        is_met = is_met and ours.megabytes <= row.megabytes
    result = ratio if is_met else f"{ratio} (missed)"
    return f"| {row.work} | {ours} | {row.peer} | {theirs} | {result} | {target} |"


def main() -> None:
    def path(text: str) -> Path:
        return Path(text).absolute()

    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help="only the rows whose name has one of these")
    parser.add_argument("--peers", type=path, required=True, help="the peers' environment")
    parser.add_argument("--configs", type=path, required=True, help="OpenPCDet's tools/cfgs")
    parser.add_argument("--checkout", type=path, help="a whole OpenPCDet checkout")
    parser.add_argument("--research", type=path, help="a checkout with Python files in configs/")
    options = parser.parse_args()
    names = [name.lower() for name in options.names] or [""]
    with tempfile.TemporaryDirectory() as folder:
        bench = Bench(
            Path(folder), options.peers, options.configs, options.checkout, options.research
        )
        every = (row for topic in TOPICS for row in topic.rows(bench))
        rows = [row for row in every if any(name in row.work.lower() for name in names)]
        if not rows:
            parser.error("no row has such a name")
        for prepare in dict.fromkeys(row.prepare for row in rows if row.prepare):
            prepare()
        costs = measure(rows, bench.folder)
    print(f"{platform.machine()}, {os.cpu_count()} cores, Python {platform.python_version()}\n")
    print("| work | lrviz | against | that | ratio | target |\n" + "| --- " * 6 + "|")
    print(*(contest(r, costs[r.ours], costs[r.theirs]) for r in rows if r.theirs), sep="\n")
    print("\n| other work | lrviz |\n| --- | --- |")
    print(*(f"| {row.work} | {costs[row.ours]} |" for row in rows if not row.theirs), sep="\n")


main()
