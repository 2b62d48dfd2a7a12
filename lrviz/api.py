"""The Python API. The names are also importable from `lrviz` itself."""

from __future__ import annotations

import os
import pathlib
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, TypedDict, overload

from lrviz.auditor import Report, RuleSelection, audit_paths
from lrviz.config import Document as Config
from lrviz.config import read_document
from lrviz.errors import LrvizError
from lrviz.findings import Finding, rule_id
from lrviz.trainers import trainer_named
from lrviz.trainers.common import SHARED_RULES, Options
from lrviz.workspace.memory import forget_files

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure
    from typing_extensions import Unpack

    from lrviz.adapter import Adaptation
    from lrviz.checker import CheckResult
    from lrviz.runs import Run
    from lrviz.verifier import UnverifiedRun, Verification

__all__ = ["Config", "Finding", "LrvizError"]

Path = str | os.PathLike[str]

_CONFIG_SUFFIXES = (".py", ".yaml", ".yml")


class RunOptions(TypedDict, total=False):
    """The command line's run options."""

    samples: int | None
    gpus: int | None
    batch_size: int | None
    epochs: int | None
    classes: int | None
    set: Mapping[str, Any]
    resume_epoch: int | None
    before: Mapping[str, Any]
    trainer: str | None
    trainer_version: str | None
    section: str | None


class FigureOptions(TypedDict, total=False):
    """The command line's options for the figure."""

    log: bool
    style: str | None
    mplstyle: Path | None
    size: tuple[float, float] | str | None
    title: str | None
    label: str | Sequence[str] | None
    x: str | None
    panels: str | Sequence[str] | None


class RunAndFigureOptions(RunOptions, FigureOptions, total=False):
    """For a function that simulates and draws."""


def load(path: Path) -> Config:
    """Read a config, to simulate or audit it more than once. Nothing in it is run."""
    return read_document(path)


def simulate(config: Config | Path, **options: Unpack[RunOptions]) -> Run:
    """Return the run that a config would give, or that a log or an output folder records.

    Raises LrvizError if its schedule cannot be known.
    """
    from lrviz import simulation

    run_options = begin_call(options)
    item, *others = _read_config_or_runs(config, run_options)
    if others:
        raise LrvizError(f"{config} holds several runs", "pass it to lrviz.compare")
    return simulation.simulate(item, run_options) if isinstance(item, Config) else item


def compare(
    *configs: Config | Path,
    sweep: Mapping[str, Sequence[Any]] | None = None,
    **options: Any,
) -> list[Run]:
    """Return a run for each config and swept value, and for each finished run.

    A run option is one value for all arguments, or a list with one for each. `sweep` maps a
    dotted key or a run option to the values to try.
    """
    from lrviz import comparison

    inputs = []
    keywords_by_config = comparison.distribute_options(options, len(configs))
    for config, keywords in zip(configs, keywords_by_config, strict=True):
        run_options = begin_call(keywords)
        inputs += [(item, run_options) for item in _read_config_or_runs(config, run_options)]
    return comparison.compare(inputs, sweep or {})


def _read_config_or_runs(path: Config | Path, options: Options) -> Sequence[Config | Run]:
    """Read a config, or else the runs that a log or a folder holds."""
    if isinstance(path, Config):
        return [path]
    file = pathlib.Path(path)
    # A pipe can be read only once, and a config by its name is not worth importing the readers.
    if os.path.isdir(file) or (os.path.isfile(file) and file.suffix not in _CONFIG_SUFFIXES):
        from lrviz.verifier import is_run, read_runs

        if os.path.isdir(file) or is_run(file, options):
            return read_runs(file, options)
    return [load(path)]


def audit(
    *paths: Config | Path,
    select: Collection[str] = (),
    ignore: Collection[str] = (),
    **options: Unpack[RunOptions],
) -> list[Finding]:
    """List the findings on configs and folders (default: this one), unreadable files first.

    `select` and `ignore` hold rule ids.
    """
    return make_report(paths, select, ignore, options).all_findings


def make_report(
    paths: Sequence[Config | Path],
    select: Collection[str],
    ignore: Collection[str],
    options: Mapping[str, Any],
    advance: Callable[[int, int], None] | None = None,
) -> Report:
    """Audit as `audit` does, and return the whole report. `advance` moves a progress bar."""
    selection = select_rules(select, ignore)
    return audit_paths(paths or ["."], begin_call(options), selection, advance)


def select_rules(select: Collection[str], ignore: Collection[str]) -> RuleSelection:
    """Check the rule ids of --select and --ignore. Raise LrvizError for an unknown one."""
    if isinstance(select, str):
        select = [select]
    if isinstance(ignore, str):
        ignore = [ignore]
    if in_both := {*select} & {*ignore}:
        raise LrvizError(f"{min(in_both)} is both selected and ignored", "name it once")
    if select or ignore:
        from lrviz.catalog import find_manuals

        for rule in {*select, *ignore} - {rule_id(shared) for shared in SHARED_RULES}:
            find_manuals(rule)  # refuses an unknown one, at the cost of importing every trainer
    return RuleSelection(select, ignore)


def check(
    command: str | Sequence[str],
    *,
    torch: str | None = None,
    ignore: Collection[str] = (),
    **options: Unpack[RunOptions],
) -> CheckResult:
    """Say what a launch command would do if it were started here and now. It is never started.

    `torch` is the version of PyTorch to assume, and `ignore` holds the ids of accepted rules.
    """
    from lrviz import checker

    accepted = select_rules((), ignore).ignore
    return checker.check(command, checker.Request(begin_call(options), torch, ignore=accepted))


def adapt(
    config: Config | Path,
    *paths: Path,
    scale: str | None = None,
    **options: Unpack[RunAndFigureOptions],
) -> Adaptation:
    """Adapt a recipe to the launch that the options describe.

    The option `before` says what the recipe was made for, and `scale` how the rate follows the
    batch: "linear", "sqrt" or "none". `paths` get the new config, and pictures or a table of both
    curves. No such file may exist yet.
    """
    from lrviz import adapter
    from lrviz.render.adaptation import pick_config_output, write_adaptation
    from lrviz.render.look import Look

    recipe = _load_if_path(config)
    names = [os.fspath(path) for path in paths]
    keywords: dict[str, Any] = dict(options)
    before = keywords.pop("before", {})
    look = Look.of(**{name: keywords.pop(name) for name in Look._fields if name in keywords})
    new_config = pick_config_output(names, recipe)
    adaptation = adapter.adapt(recipe, begin_call(keywords), before, scale, new_config)
    write_adaptation(adaptation, names, new_config, look)
    return adaptation


@overload
def verify(
    run: Path, *, config: Config | Path | None = None, **options: Unpack[RunOptions]
) -> Verification: ...


@overload
def verify(
    run: list[Path], *, config: Config | Path | None = None, **options: Unpack[RunOptions]
) -> list[Verification | UnverifiedRun]: ...


def verify(
    run: Path | list[Path], *, config: Config | Path | None = None, **options: Unpack[RunOptions]
) -> Verification | list[Verification | UnverifiedRun]:
    """Compare the rates in an output folder, a log or an event file with the logged config's.

    A list of paths gives a result for each run at or below them. `config` is a file whose keys
    are compared with those that the run had.
    """
    from lrviz import verifier

    run_options = begin_call(options)
    document = None if config is None else _load_if_path(config)
    if isinstance(run, str | os.PathLike):
        return verifier.verify(pathlib.Path(run), run_options, document)
    return verifier.verify_each([pathlib.Path(path) for path in run], run_options, document)


def figure(
    *runs: Run | Verification | Sequence[Run | Verification],
    ax: Axes | Iterable[Axes] | None = None,
    **options: Unpack[FigureOptions],
) -> Figure:
    """Draw one run with its key points, several overlaid, or a verified run with its log.

    `ax` takes the rate into the caller's axes, in their style; several take a panel each.
    """
    from lrviz.render.figure import draw
    from lrviz.render.look import Look

    axes: list[Axes] = []
    if isinstance(ax, Iterable):
        axes.extend(ax)
    elif ax:
        axes.append(ax)
    items = _flatten_runs(runs)
    if len(items) != 1:
        items = _convert_to_runs(items)
    return draw(items, Look.of(**options), axes)


def save(
    runs: Run | Verification | Sequence[Run | Verification],
    *paths: Path,
    **options: Unpack[FigureOptions],
) -> None:
    """Write PNG, SVG, PDF or CSV files, by their extensions: all of them, or none."""
    from lrviz import comparison
    from lrviz.render.export import export, is_picture
    from lrviz.render.look import Look
    from lrviz.runs import Run

    items = _flatten_runs([runs])
    names = [os.fspath(path) for path in paths]
    look = Look.of(**options)
    if not (items and names):
        raise LrvizError("there is nothing to save", "pass a run and a name, such as 'lr.png'")
    if len(items) == 1 and not isinstance(items[0], Run):
        tabulated = [] if all(map(is_picture, names)) else _convert_to_runs(items)
        export(tabulated, names, look, verification=items[0])
        return
    drawn = _convert_to_runs(items)
    has_own_names = len({run.name for run in drawn}) == len(drawn)
    distinct = drawn if has_own_names else comparison.name_runs_distinctly(drawn)
    labels = look.choose_names([run.name for run in distinct])
    export(comparison.rename_runs(drawn, labels), names, look)


def _convert_to_runs(items: Sequence[Run | Verification]) -> list[Run]:
    """Turn each verified run into a run to draw."""
    from lrviz.runs import Run

    return [item if isinstance(item, Run) else _assemble_run(item) for item in items]


def _assemble_run(verification: Verification) -> Run:
    from lrviz.verifier import assemble_run

    return assemble_run(verification)


def _load_if_path(config: Config | Path) -> Config:
    return config if isinstance(config, Config) else load(config)


def _flatten_runs(runs: Iterable[Any]) -> list[Any]:
    """Make one list of runs and lists of them, without those that could not be checked."""
    flat = []
    for run in runs:
        if isinstance(run, str | os.PathLike | Config):
            raise LrvizError(
                "this function takes a simulated run, not a config",
                "pass what lrviz.simulate(config) gives",
            )
        if isinstance(run, Iterable):
            flat += _flatten_runs(run)
        elif getattr(run, "verdict", None) != "not-checked":
            flat.append(run)
    return flat


def begin_call(keywords: Mapping[str, Any]) -> Options:
    """Begin a call: check its run options, and forget the files that earlier calls read."""
    forget_files()
    options = Options(**keywords)
    if options.trainer:
        trainer_named(options.trainer)
    return options
