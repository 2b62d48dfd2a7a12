"""Several runs side by side: of several configs, or of one with a key swept."""

from __future__ import annotations

import math
import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import product
from typing import Any

from lrviz import limits
from lrviz.config import Document
from lrviz.errors import LrvizError
from lrviz.findings import Finding, apply_rules
from lrviz.simulation import Simulation, simulate
from lrviz.trainers.common import Options
from lrviz.words import short, shortened

_MOST_DIFFERENCES = 3


def compare(
    documents: Sequence[Document], options: Options, sweeps: Mapping[str, Sequence[Any]]
) -> list[Simulation]:
    """One simulation for each config and swept value, named by what tells it from the others."""
    total = len(documents) * math.prod(map(len, sweeps.values()))
    if not 0 < total <= limits.RUNS_COMPARED:
        raise LrvizError(f"that makes {total} runs; lrviz compares 1 to {limits.RUNS_COMPARED}")
    settings = [dict(zip(sweeps, values, strict=True)) for values in product(*sweeps.values())]
    names = _telling_parts([document.source.name for document in documents])
    simulations: list[Simulation] = []
    for document, name in zip(documents, names, strict=True):
        runs = [simulate(document, options.changed(setting)) for setting in settings]
        for swept in sweeps:
            runs[0].findings.extend(apply_rules([sweep_without_effect], (swept, settings, runs)))
        for run, setting in zip(runs, settings, strict=True):
            parts = (name, *(f"{short(key)}={value}" for key, value in setting.items()))
            simulations.append(replace(run, name=", ".join(filter(None, parts)) or run.name))
    return simulations


def sweep_without_effect(
    sweep: tuple[str, Sequence[Mapping[str, Any]], Sequence[Simulation]],
) -> Iterator[Finding]:
    """Every value of a `--sweep` gives the same rate and momentum.

    The key is unused in this run, misspelled, or has no bearing on the schedule.
    """
    swept, settings, runs = sweep
    by_other_settings: dict[str, list[Simulation]] = {}
    for setting, run in zip(settings, runs, strict=True):
        by_other_settings.setdefault(repr({**setting, swept: None}), []).append(run)
    groups = by_other_settings.values()
    if all(len(g) > 1 and all(run.schedule == g[0].schedule for run in g) for g in groups):
        message = f"the sweep over {swept} has no effect: every value gives the same curve"
        yield Finding("warning", "", runs[0].plan.tree.place(""), message)


def _telling_parts(paths: Sequence[str]) -> list[str]:
    """The file names, with as much of their folders as tells them apart; none for one file."""
    if len(paths) == 1:
        return [""]
    names = [os.path.basename(path) for path in paths]
    if len(set(names)) < len(names):
        shared = os.path.commonpath([os.path.dirname(os.path.abspath(path)) for path in paths])
        names = [os.path.relpath(path, shared) for path in paths]
    if len(set(names)) < len(names):
        names = [f"{name} ({number})" for number, name in enumerate(names, start=1)]
    return names


def legends(simulations: Sequence[Simulation]) -> list[str]:
    """Each run's name and, for a few configs of one trainer, the keys in which they differ."""
    runs = [simulation.plan for simulation in simulations]
    names = [simulation.name for simulation in simulations]
    if len({run.trainer.name for run in runs}) > 1:
        return [f"{name} ({run.trainer.title})" for name, run in zip(names, runs, strict=True)]
    in_all = (key for key in runs[0].used if all(key in run.used for run in runs))
    differing = [
        key
        for key in dict.fromkeys(in_all)
        if not isinstance(runs[0].root.get(key), dict)
        and len({repr(run.root.get(key)) for run in runs}) > 1
        and f"{short(key)}=" not in names[0]
    ]
    if not 0 < len(differing) <= _MOST_DIFFERENCES:
        return names
    values = (
        [f"{short(k)}={shortened(str(run.root.get(k)), 24)}" for k in differing] for run in runs
    )
    return [f"{name}: {', '.join(own)}" for name, own in zip(names, values, strict=True)]
