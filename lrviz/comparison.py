"""Several runs side by side: of several configs, or of one with a key swept."""

import math
import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence, Sized
from dataclasses import replace
from itertools import product
from typing import Any

from lrviz import limits
from lrviz.config import Document
from lrviz.errors import LrvizError
from lrviz.findings import Finding, apply_rules
from lrviz.simulation import Simulation, simulate
from lrviz.trainers.common import Given, Launch, Options, Origin
from lrviz.trainers.common.options import is_option
from lrviz.words import count, listed, quoted, short, shortened

_MOST_DIFFERENCES = 3


def compare(
    documents: Sequence[Document], options: Sequence[Options], sweeps: Mapping[str, Sequence[Any]]
) -> list[Simulation]:
    """One simulation for each config and swept value, named by what tells it from the others.

    Each config has its own options.
    """
    for swept, values in sweeps.items():
        if isinstance(values, str) or not isinstance(values, Sized):
            raise LrvizError(f"the sweep over {swept} needs a list of values, not {quoted(values)}")
    total = len(documents) * math.prod(map(len, sweeps.values()))
    if not 0 < total <= limits.RUNS_COMPARED:
        raise LrvizError(f"that makes {total} runs; lrviz compares 1 to {limits.RUNS_COMPARED}")
    given = [_given(each.launch()) for each in options]
    _refuse_clashes([*sweeps], [name for each in given for name in each])
    settings = [dict(zip(sweeps, values, strict=True)) for values in product(*sweeps.values())]
    names = _telling_parts([document.source.name for document in documents], given)
    simulations: list[Simulation] = []
    for document, own, name in zip(documents, options, names, strict=True):
        try:
            runs = [simulate(document, own.changed(setting)) for setting in settings]
        except LrvizError as error:
            if name and not (error.span and error.span.source.path):
                error.message = f"{name}: {error.message}"
            raise
        for swept in sweeps:
            runs[0].findings.extend(apply_rules([sweep_without_effect], (swept, settings, runs)))
        for run, setting in zip(runs, settings, strict=True):
            swept_values = tuple(f"{short(key)}={value}" for key, value in setting.items())
            full_name = ", ".join(filter(None, (name, *swept_values))) or run.name
            simulations.append(replace(run, name=full_name, swept=swept_values))
    return simulations


def for_each(given: Mapping[str, Any], configs: int) -> list[dict[str, Any]]:
    """Each config's run options: a list pairs with the configs in order, a value is for all."""
    lists = {name: value for name, value in given.items() if isinstance(value, list | tuple)}
    for name, values in lists.items():
        if len(values) not in (1, configs):
            option = f"--{name.replace('_', '-')}"
            raise LrvizError(
                f"{option} has {len(values)} values for {count(configs, 'config')}",
                "give it once, or once for each config; --sweep compares values on one config",
            )
    return [
        {**given, **{name: values[index % len(values)] for name, values in lists.items()}}
        for index in range(configs)
    ]


def named(simulations: Sequence[Simulation], names: Sequence[str]) -> list[Simulation]:
    return [replace(s, name=name) for s, name in zip(simulations, names, strict=True)]


def told_apart(simulations: Sequence[Simulation]) -> Sequence[Simulation]:
    """Runs that were simulated one by one, under the names that `compare` would give them."""
    paths = [s.plan.document.source.name for s in simulations]
    if len(paths) < 2 or paths != [s.name for s in simulations]:
        return simulations
    return named(simulations, _telling_parts(paths, [_given(s.plan.launch) for s in simulations]))


def remarks(
    simulations: Sequence[Simulation], about: Callable[[Simulation], Iterable[str]]
) -> list[str]:
    """Each line once, after the names of its runs unless it holds for all."""
    names: dict[str, list[str]] = {}
    for simulation in simulations:
        for line in about(simulation):
            names.setdefault(line, []).append(simulation.name)
    return [
        line if len(runs) == len(simulations) else f"{listed(runs)}: {line}"
        for line, runs in names.items()
    ]


def findings_by_run(simulations: Sequence[Simulation]) -> list[Finding]:
    """List each finding once, with the names of its runs where its place does not show them."""
    found: dict[tuple[Any, ...], tuple[Finding, list[str]]] = {}
    for simulation in simulations:
        for finding in simulation.unsaid():
            place = (finding.file, finding.line) if finding.key else None
            identity = (finding.rule, finding.message, finding.help, place)
            found.setdefault(identity, (finding, []))[1].append(simulation.name)
    findings = []
    for finding, names in found.values():
        implied = [each.name for each in simulations if _could_be_about(finding, each)]
        if set(names) != set(implied):
            suffix = f" ({listed(dict.fromkeys(names))})"
            heading = finding.heading and finding.heading + suffix
            finding = replace(finding, message=finding.message + suffix, heading=heading)
        findings.append(finding)
    return findings


def _could_be_about(finding: Finding, simulation: Simulation) -> bool:
    """Tell whether a reader would take a finding to be about a run, from its printed place."""
    if not finding.key or finding.heading or finding.span.source.is_override:
        return True
    return any(source.name == finding.file for source in simulation.plan.sources)


def _refuse_clashes(sweeps: Sequence[str], given: Sequence[str]) -> None:
    """A sweep would silently replace another value of the same option or key."""
    for index, swept in enumerate(sweeps):
        for other in (*sweeps[:index], *given):
            shorter, longer = sorted((f".{n}".replace("_", "-") for n in (swept, other)), key=len)
            if longer == shorter or (longer.endswith(shorter) and not is_option(shorter[1:])):
                raise LrvizError(
                    f"--sweep {swept} would replace the other value given for {other}",
                    f"give all its values in one --sweep {swept}=V1,V2",
                )


def _given(launch: Launch) -> dict[str, Any]:
    """The options and keys that are set, by the names that a sweep has for them."""
    givens = {n: v for n, v in vars(launch).items() if isinstance(v, Given)}
    named = {n.replace("_", "-"): v.value for n, v in givens.items() if v.origin is Origin.OPTION}
    if launch.checkpoint:
        named["resume-epoch"] = launch.checkpoint.epochs
    if launch.section:
        named["section"] = launch.section
    return {**named, **launch.edits}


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
        yield Finding("warning", "", runs[0].plan.tree.place(""), message, on_curve=True)


def _telling_parts(paths: Sequence[str], given: Sequence[Mapping[str, Any]]) -> list[str]:
    """The file names, with what else it takes to tell them apart: folders, options, a number."""
    if len(paths) == 1:
        return [""]
    names = [os.path.basename(path) for path in paths]
    if len(set(names)) < len(names):
        shared = os.path.commonpath([os.path.dirname(os.path.abspath(path)) for path in paths])
        names = [os.path.relpath(path, shared) for path in paths]
    if len(set(names)) < len(names):
        keys = dict.fromkeys(key for own in given for key in own)
        differing = [key for key in keys if len({repr(own.get(key)) for own in given}) > 1]
        settings = [
            [f"{short(key)}={own[key]}" for key in differing if key in own] for own in given
        ]
        is_told = all(settings) and len(set(names)) == 1  # by its options alone
        pairs = zip(names, settings, strict=True)
        names = [", ".join(own if is_told else [name, *own]) for name, own in pairs]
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
