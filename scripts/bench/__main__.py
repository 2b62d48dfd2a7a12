"""Times lrviz and its peers in turn, as whole processes, and prints Markdown tables.

usage: python scripts/bench --peers VENV --configs FOLDER [--checkout OPENPCDET]
"""

import argparse
import os
import platform
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

from work import Command, Contest, Work


class Cost(NamedTuple):
    seconds: float
    megabytes: float


def once(command: Command, folder: str) -> Cost:
    with tempfile.TemporaryFile() as log:
        child = subprocess.Popen(command, cwd=folder, stdout=log, stderr=log)
        _, status, usage = os.wait4(child.pid, 0)
        child.returncode = os.waitstatus_to_exitcode(status)
        log.seek(0)
        printed = log.read().decode(errors="replace")
    # Linters exit with 1 when they find something.
    if child.returncode not in (0, 1) or "Traceback" in printed:
        sys.exit(f"{command} failed:\n{printed[-2000:]}")
    return Cost(usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024)


def measure(commands: list[Command], folder: str, rounds: int) -> dict[Command, Cost]:
    """Medians over rounds, each of which runs every command once, so that drift hits all alike."""
    costs: dict[Command, list[Cost]] = {command: [] for command in commands}
    for index in range(rounds + 1):
        print(f"round {index} of {rounds}" + " (warming up)" * (not index), file=sys.stderr)
        for command, runs in costs.items():
            runs.append(once(command, folder))
    return {c: Cost(*map(statistics.median, zip(*r[1:], strict=True))) for c, r in costs.items()}


def contest_row(contest: Contest, costs: dict[Command, Cost]) -> str:
    ours, theirs = costs[contest.ours], costs[contest.theirs]
    share = ours.seconds / theirs.seconds
    target, ratio = f"at most {contest.most:g}x", f"{share:.2f}x"
    if contest.most < 1:
        target, ratio = f"{1 / contest.most:.0f}x faster", f"{1 / share:.1f}x faster"
    missed = " (missed)" * (share > contest.most)
    cells = (contest.work, cost_cell(ours), contest.peer, cost_cell(theirs), ratio + missed, target)
    return f"| {' | '.join(cells)} |"


def cost_cell(cost: Cost) -> str:
    return f"{cost.seconds:.2f} s, {cost.megabytes:.0f} MB"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--peers", type=Path, required=True, help="the peers' environment")
    parser.add_argument("--configs", type=Path, required=True, help="OpenPCDet's tools/cfgs")
    parser.add_argument("--checkout", type=Path, help="a whole OpenPCDet checkout")
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        work = Work(Path(folder), options.peers, options.configs, options.checkout)
        contests, survey = list(work.contests()), dict(work.survey())
        pairs = (command for contest in contests for command in (contest.ours, contest.theirs))
        costs = measure([*pairs, *survey.values()], folder, options.rounds)
    print(f"{platform.machine()}, {os.cpu_count()} cores, Python {platform.python_version()}\n")
    print("| work | lrviz | against | that | ratio | target |\n" + "| --- " * 6 + "|")
    print(*(contest_row(contest, costs) for contest in contests), sep="\n")
    print("\n| other work | lrviz |\n| --- | --- |")
    print(*(f"| {name} | {cost_cell(costs[c])} |" for name, c in survey.items()), sep="\n")


main()
