"""Several runs side by side: configs, finished runs, or a config with a key swept."""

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
from lrviz.runs import Run
from lrviz.simulation import Simulation, simulate
from lrviz.trainers.common import Given, Launch, Options, Origin
from lrviz.trainers.common.options import is_option
from lrviz.words import format_count, join_words, quote_value, short_key, shorten

_MOST_DIFFERENCES = 3


def compare(
    inputs: Sequence[tuple[Document | Run, Options]], sweeps: Mapping[str, Sequence[Any]]
) -> list[Run]:
    """Simulate each config with each swept value, and name all runs by what tells them apart.

    Each config has its own options. A run that has already trained is not swept.
    """
    for swept, values in sweeps.items():
        if isinstance(values, str) or not isinstance(values, Sized):
            raise LrvizError(
                f"the sweep over {swept} needs a list of values, not {quote_value(values)}"
            )
    configs = sum(isinstance(item, Document) for item, _ in inputs)
    if sweeps and inputs and not configs:
        raise LrvizError("--sweep needs a config, and these are finished runs", "name a config too")
    total = configs * math.prod(map(len, sweeps.values())) + len(inputs) - configs
    if not 0 < total <= limits.RUNS_COMPARED:
        raise LrvizError(f"that makes {total} runs; lrviz compares 1 to {limits.RUNS_COMPARED}")
    given = [_given(options.launch()) for _, options in inputs]
    _refuse_clashes([*sweeps], [name for each in given for name in each])
    paths = [item.source.name if isinstance(item, Document) else item.path for item, _ in inputs]
    runs: list[Run] = []
    for (item, options), name in zip(inputs, _telling_parts(paths, given), strict=True):
        if isinstance(item, Document):
            runs += _sweep(item, options, sweeps, name)
        else:
            runs.append(replace(item, name=name or item.name))
    return runs


def _sweep(
    document: Document, options: Options, sweeps: Mapping[str, Sequence[Any]], name: str
) -> list[Simulation]:
    """Simulate one config with each combination of the swept values."""
    settings = [dict(zip(sweeps, values, strict=True)) for values in product(*sweeps.values())]
    try:
        runs = [simulate(document, options.changed(setting)) for setting in settings]
    except LrvizError as error:
        if name and not (error.span and error.span.source.path):
            error.message = f"{name}: {error.message}"
        raise
    for swept in sweeps:
        runs[0].findings.extend(apply_rules([sweep_without_effect], (swept, settings, runs)))
    simulations = []
    for run, setting in zip(runs, settings, strict=True):
        swept_values = tuple(f"{short_key(key)}={value}" for key, value in setting.items())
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
                f"{option} has {len(values)} values for {format_count(configs, 'config')}",
                "give it once, or once for each config; --sweep compares values on one config",
            )
    return [
        {**given, **{name: values[index % len(values)] for name, values in lists.items()}}
        for index in range(configs)
    ]


def named(runs: Sequence[Run], names: Sequence[str]) -> list[Run]:
    return [replace(run, name=name) for run, name in zip(runs, names, strict=True)]


def told_apart(runs: Sequence[Run]) -> Sequence[Run]:
    """Give runs that were made one by one the names that `compare` would give them."""
    paths = [run.path for run in runs]
    if len(paths) < 2 or paths != [run.name for run in runs]:
        return runs
    given = [_given(run.plan.launch) if run.plan else {} for run in runs]
    return named(runs, _telling_parts(paths, given))


def remarks(runs: Sequence[Run], about: Callable[[Run], Iterable[str]]) -> list[str]:
    """List each line once, after the names of its runs unless it holds for all."""
    names_by_line: dict[str, list[str]] = {}
    for run in runs:
        for line in dict.fromkeys(about(run)):
            names_by_line.setdefault(line, []).append(run.name)
    return [
        line if len(names) == len(runs) else f"{join_words(names)}: {line}"
        for line, names in names_by_line.items()
    ]


def findings_by_run(runs: Sequence[Run]) -> list[Finding]:
    """List each finding once, with the names of its runs where its place does not show them."""
    found: dict[tuple[Any, ...], tuple[Finding, list[str]]] = {}
    for run in runs:
        for finding in run.findings_to_print():
            place = (finding.file, finding.line) if finding.key else None
            identity = (finding.rule, finding.message, finding.help, place)
            found.setdefault(identity, (finding, []))[1].append(run.name)
    findings = []
    for finding, names in found.values():
        implied = [run.name for run in runs if _could_be_about(finding, run)]
        if set(names) != set(implied):
            suffix = f" ({join_words(dict.fromkeys(names))})"
            heading = finding.heading and finding.heading + suffix
            finding = replace(finding, message=finding.message + suffix, heading=heading)
        findings.append(finding)
    return findings


def _could_be_about(finding: Finding, run: Run) -> bool:
    """Tell whether a reader would take a finding to be about a run, from its printed place."""
    if not finding.key or finding.heading or finding.span.source.is_override:
        return True
    return run.plan is not None and any(source.name == finding.file for source in run.plan.sources)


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
    names = [os.path.basename(os.path.abspath(path)) for path in paths]
    if len(set(names)) < len(names):
        shared = os.path.commonpath([os.path.dirname(os.path.abspath(path)) for path in paths])
        names = [os.path.relpath(path, shared) for path in paths]
    if len(set(names)) < len(names):
        keys = dict.fromkeys(key for own in given for key in own)
        differing = [key for key in keys if len({repr(own.get(key)) for own in given}) > 1]
        settings = [
            [f"{short_key(key)}={own[key]}" for key in differing if key in own] for own in given
        ]
        is_told = all(settings) and len(set(names)) == 1  # by its options alone
        pairs = zip(names, settings, strict=True)
        names = [", ".join(own if is_told else [name, *own]) for name, own in pairs]
    if len(set(names)) < len(names):
        names = [f"{name} ({number})" for number, name in enumerate(names, start=1)]
    return names


def legends(compared: Sequence[Run]) -> list[str]:
    """Give each run's name and, for a few runs of one trainer, the keys in which they differ."""
    names = [run.name for run in compared]
    if len({run.trainer.name for run in compared}) > 1:
        return [f"{run.name} ({run.trainer.title})" for run in compared]
    runs = [run.plan for run in compared if run.plan]
    if len(runs) < len(compared):
        return names
    in_all = (key for key in runs[0].used if all(key in run.used for run in runs))
    differing = [
        key
        for key in dict.fromkeys(in_all)
        if not isinstance(runs[0].root.get(key), dict)
        and len({repr(run.root.get(key)) for run in runs}) > 1
        and f"{short_key(key)}=" not in names[0]
    ]
    if not 0 < len(differing) <= _MOST_DIFFERENCES:
        return names
    values = (
        [f"{short_key(k)}={shorten(str(run.root.get(k)), 24)}" for k in differing] for run in runs
    )
    return [f"{name}: {', '.join(own)}" for name, own in zip(names, values, strict=True)]
