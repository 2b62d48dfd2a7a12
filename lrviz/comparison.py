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
from lrviz.trainers.common import Given, Launch, Options, Origin, Plan
from lrviz.trainers.common.options import is_option
from lrviz.words import format_count, join_words, quote_value, short_key, shorten

_MOST_DIFFERENCES = 3  # keys that a legend lists
_LONGEST_LEGEND_VALUE = 24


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
    config_count = sum(isinstance(item, Document) for item, _ in inputs)
    if sweeps and inputs and not config_count:
        raise LrvizError("--sweep needs a config, and these are finished runs", "name a config too")
    run_count = config_count * math.prod(map(len, sweeps.values())) + len(inputs) - config_count
    if not 0 < run_count <= limits.RUNS_COMPARED:
        raise LrvizError(
            f"that makes {run_count} runs, but lrviz can compare only 1 to {limits.RUNS_COMPARED}"
        )
    settings_by_input = [_collect_settings(options.launch()) for _, options in inputs]
    _refuse_clashes([*sweeps], [name for settings in settings_by_input for name in settings])
    paths = [item.source.name if isinstance(item, Document) else item.path for item, _ in inputs]
    runs: list[Run] = []
    names = _make_distinct_names(paths, settings_by_input)
    for (item, options), name in zip(inputs, names, strict=True):
        if isinstance(item, Document):
            runs += _sweep(item, options, sweeps, name)
        else:
            runs.append(replace(item, name=name or item.name))
    return runs


def _sweep(
    document: Document, options: Options, sweeps: Mapping[str, Sequence[Any]], name: str
) -> list[Simulation]:
    """Simulate one config with each combination of the swept values.

    `name` tells the config from the others that are compared, and is empty if there are none.
    """
    settings = [dict(zip(sweeps, values, strict=True)) for values in product(*sweeps.values())]
    try:
        runs = [simulate(document, options.with_changes(setting)) for setting in settings]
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


def distribute_options(options: Mapping[str, Any], config_count: int) -> list[dict[str, Any]]:
    """Return each config's run options: a list pairs with the configs, a value is for all."""
    options_by_config = [dict(options) for _ in range(config_count)]
    for name, values in options.items():
        if not isinstance(values, list | tuple):
            continue
        if len(values) not in (1, config_count):
            option = f"--{name.replace('_', '-')}"
            raise LrvizError(
                f"{option} has {len(values)} values for {format_count(config_count, 'config')}",
                "give it once, or once for each config; --sweep compares values on one config",
            )
        for index, config_options in enumerate(options_by_config):
            config_options[name] = values[0] if len(values) == 1 else values[index]
    return options_by_config


def rename_runs(runs: Sequence[Run], names: Sequence[str]) -> list[Run]:
    """Copy the runs, each with the name at its position."""
    return [replace(run, name=name) for run, name in zip(runs, names, strict=True)]


def name_runs_distinctly(runs: Sequence[Run]) -> Sequence[Run]:
    """Give runs that were made one by one the names that `compare` would give them."""
    paths = [run.path for run in runs]
    have_default_names = paths == [run.name for run in runs]
    if len(paths) < 2 or not have_default_names:
        return runs
    settings_by_run = [_collect_settings(run.plan.launch) if run.plan else {} for run in runs]
    return rename_runs(runs, _make_distinct_names(paths, settings_by_run))


def merge_remarks(runs: Sequence[Run], describe: Callable[[Run], Iterable[str]]) -> list[str]:
    """List each line that `describe` gives for a run once, after the names of its runs.

    A line that holds for all runs gets no names. Those come first, so that none of them seems to
    belong to the run above it.
    """
    names_by_line: dict[str, list[str]] = {}
    for run in runs:
        for line in dict.fromkeys(describe(run)):
            names_by_line.setdefault(line, []).append(run.name)
    shared = []
    particular = []
    for line, names in names_by_line.items():
        if len(names) == len(runs):
            shared.append(line)
        else:
            particular.append(f"{join_words(names)}: {line}")
    return shared + particular


def merge_findings(runs: Sequence[Run]) -> list[Finding]:
    """List each finding once, with the names of its runs where its place does not show them."""
    by_identity: dict[tuple[Any, ...], tuple[Finding, list[str]]] = {}
    for run in runs:
        for finding in run.findings_to_print():
            place = (finding.file, finding.line) if finding.key else None
            identity = (finding.rule, finding.message, finding.help, place)
            _, names = by_identity.setdefault(identity, (finding, []))
            names.append(run.name)
    findings = []
    for finding, names in by_identity.values():
        implied_names = [run.name for run in runs if _could_be_about(finding, run)]
        if set(names) != set(implied_names):
            suffix = f" ({join_words(dict.fromkeys(names))})"
            heading = finding.heading + suffix if finding.heading else ""
            finding = replace(finding, message=finding.message + suffix, heading=heading)
        findings.append(finding)
    return findings


def _could_be_about(finding: Finding, run: Run) -> bool:
    """Tell whether a reader would take a finding to be about a run, from its printed place."""
    if not finding.key or finding.heading or finding.span.source.is_override:
        return True
    return run.plan is not None and any(source.name == finding.file for source in run.plan.sources)


def _refuse_clashes(swept_names: Sequence[str], set_names: Sequence[str]) -> None:
    """Raise LrvizError if a sweep would replace another value of the same option or key."""
    for index, swept in enumerate(swept_names):
        for other in (*swept_names[:index], *set_names):
            if _is_same_setting(swept, other):
                raise LrvizError(
                    f"--sweep {swept} would replace the other value given for {other}",
                    f"give all its values in one --sweep {swept}=V1,V2",
                )


def _is_same_setting(first: str, second: str) -> bool:
    """Tell whether two names mean one run option, or one key, as "LR" and "OPTIMIZATION.LR" do."""
    shorter, longer = sorted((first.replace("_", "-"), second.replace("_", "-")), key=len)
    if longer == shorter:
        return True
    return longer.endswith(f".{shorter}") and not is_option(shorter)


def _collect_settings(launch: Launch) -> dict[str, Any]:
    """Return the options and keys that the user has set, by the names that a sweep has for them."""
    settings = {}
    for name, given in vars(launch).items():
        if isinstance(given, Given) and given.origin is Origin.OPTION:
            settings[name.replace("_", "-")] = given.value
    if launch.checkpoint:
        settings["resume-epoch"] = launch.checkpoint.epochs
    if launch.section:
        settings["section"] = launch.section
    return {**settings, **launch.edits}


def sweep_without_effect(
    sweep: tuple[str, Sequence[Mapping[str, Any]], Sequence[Simulation]],
) -> Iterator[Finding]:
    """Every value of a `--sweep` gives the same rate and momentum.

    The key is unused in this run, misspelled, or does not affect the schedule.
    """
    swept, settings, runs = sweep
    by_other_settings: dict[str, list[Simulation]] = {}
    for setting, run in zip(settings, runs, strict=True):
        by_other_settings.setdefault(repr({**setting, swept: None}), []).append(run)
    if all(map(_have_equal_schedules, by_other_settings.values())):
        message = f"the sweep over {swept} has no effect: every value gives the same curve"
        yield Finding("warning", "", runs[0].plan.tree.place(""), message, on_curve=True)


def _have_equal_schedules(runs: Sequence[Run]) -> bool:
    """Tell whether there are several runs, and all have one schedule."""
    return len(runs) > 1 and all(run.schedule == runs[0].schedule for run in runs)


def _make_distinct_names(
    paths: Sequence[str], settings_by_run: Sequence[Mapping[str, Any]]
) -> list[str]:
    """Name each run by its file, adding folders, settings or a number until all names differ.

    A single run needs no such name, and gets "".
    """
    if len(paths) == 1:
        return [""]
    names = [os.path.basename(os.path.abspath(path)) for path in paths]
    if len(set(names)) < len(names):
        shared = os.path.commonpath([os.path.dirname(os.path.abspath(path)) for path in paths])
        names = [os.path.relpath(path, shared) for path in paths]
    if len(set(names)) < len(names):
        names = _add_differing_settings(names, settings_by_run)
    if len(set(names)) < len(names):
        names = [f"{name} ({number})" for number, name in enumerate(names, start=1)]
    return names


def _add_differing_settings(
    names: Sequence[str], settings_by_run: Sequence[Mapping[str, Any]]
) -> list[str]:
    """Add to each run's name the settings in which the runs differ, as "a.yaml, gpus=4".

    If all runs have one name and each has such a setting, the settings alone are the name.
    """
    keys = dict.fromkeys(key for settings in settings_by_run for key in settings)
    differing_keys = [
        key for key in keys if _differ(settings.get(key) for settings in settings_by_run)
    ]
    labels_by_run = [
        [f"{short_key(key)}={settings[key]}" for key in differing_keys if key in settings]
        for settings in settings_by_run
    ]
    if all(labels_by_run) and len(set(names)) == 1:
        return [", ".join(labels) for labels in labels_by_run]
    return [", ".join([name, *labels]) for name, labels in zip(names, labels_by_run, strict=True)]


def _differ(values: Iterable[Any]) -> bool:
    """Tell whether any two of the values are written differently. They need not be hashable."""
    return len(set(map(repr, values))) > 1


def make_legend_labels(runs: Sequence[Run]) -> list[str]:
    """Label each run with its name and its trainer, or the few keys in which the runs differ."""
    names = [run.name for run in runs]
    if len({run.trainer.name for run in runs}) > 1:
        return [f"{run.name} ({run.trainer.title})" for run in runs]
    plans = [run.plan for run in runs if run.plan]
    if len(plans) < len(runs):
        return names
    # A name may show a key's value already, as that of a sweep does.
    keys = [key for key in _find_differing_keys(plans) if f"{short_key(key)}=" not in names[0]]
    if not 0 < len(keys) <= _MOST_DIFFERENCES:
        return names
    labels = []
    for name, plan in zip(names, plans, strict=True):
        settings = [
            f"{short_key(key)}={shorten(str(plan.root.get(key)), _LONGEST_LEGEND_VALUE)}"
            for key in keys
        ]
        labels.append(f"{name}: {', '.join(settings)}")
    return labels


def _find_differing_keys(plans: Sequence[Plan[Any]]) -> list[str]:
    """List the keys that every plan uses and whose values differ. Sections are left out."""
    first = plans[0]
    differing = []
    for key in dict.fromkeys(first.used):
        is_shared = all(key in plan.used for plan in plans)
        if not is_shared or isinstance(first.root.get(key), dict):
            continue
        if _differ(plan.root.get(key) for plan in plans):
            differing.append(key)
    return differing
