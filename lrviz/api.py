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
    """The schedule that the trainer would run, or has run. Raises LrvizError if it is unknown."""
    from lrviz import simulation

    checked = begin_call(options)
    item, *others = _read_config_or_runs(config, checked)
    if others:
        raise LrvizError(f"{config} holds several runs", "pass it to lrviz.compare")
    return simulation.simulate(item, checked) if isinstance(item, Config) else item


def compare(
    *configs: Config | Path,
    sweep: Mapping[str, Sequence[Any]] | None = None,
    **options: Any,
) -> list[Run]:
    """A run for each config and swept value, and for each finished run.

    A run option is one value for all arguments, or a list with one for each.
    """
    from lrviz import comparison

    inputs = []
    for config, given in zip(configs, comparison.for_each(options, len(configs)), strict=True):
        checked = begin_call(given)
        inputs += [(item, checked) for item in _read_config_or_runs(config, checked)]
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
    """The findings on configs and folders (default: the current one), unreadable files first."""
    return report(paths, select, ignore, options).everything


def report(
    paths: Sequence[Config | Path],
    select: Collection[str],
    ignore: Collection[str],
    options: RunOptions,
    advance: Callable[[int, int], None] | None = None,
) -> Report:
    selection = select_rules(select, ignore)
    return audit_paths(paths or ["."], begin_call(options), selection, advance)


def select_rules(select: Collection[str], ignore: Collection[str]) -> RuleSelection:
    """Raises LrvizError for a rule that does not exist."""
    select, ignore = ([rules] if isinstance(rules, str) else rules for rules in (select, ignore))
    for rule in sorted({*select} & {*ignore}):
        raise LrvizError(f"{rule} is both selected and ignored", "name it once")
    if select or ignore:
        from lrviz.catalog import manuals_of

        for rule in {*select, *ignore} - {rule_id(shared) for shared in SHARED_RULES}:
            manuals_of(rule)  # refuses an unknown one, at the cost of importing every trainer
    return RuleSelection(select, ignore)


def check(
    command: str | Sequence[str],
    *,
    torch: str | None = None,
    ignore: Collection[str] = (),
    **options: Unpack[RunOptions],
) -> CheckResult:
    """What a launch command would do if it were started here and now. It is never started."""
    from lrviz import checker

    accepted = select_rules((), ignore).ignore
    return checker.check(command, checker.Request(begin_call(options), torch, ignore=accepted))


def adapt(
    config: Config | Path,
    *paths: Path,
    scale: str | None = None,
    **options: Unpack[RunAndFigureOptions],
) -> Adaptation:
    """A recipe for the launch that the options describe; `before` says what it was made for.

    `paths` get the new config, and pictures or a table of both curves. None may exist yet.
    """
    from lrviz import adapter
    from lrviz.render.adaptation import config_among, write
    from lrviz.render.look import Look

    recipe = _loaded(config)
    names = [os.fspath(path) for path in paths]
    keywords: dict[str, Any] = dict(options)
    before = keywords.pop("before", {})
    look = Look.of(**{name: keywords.pop(name) for name in Look._fields if name in keywords})
    new_config = config_among(names, recipe)
    adaptation = adapter.adapt(recipe, begin_call(keywords), before, scale, new_config)
    write(adaptation, names, new_config, look)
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
    """The rates in an output folder, a log or an event file, held against the logged config.

    A list of paths gives a result for each run at or below them. `config` is a file whose keys
    are compared with those that the run had.
    """
    from lrviz import verifier

    checked = begin_call(options)
    document = None if config is None else _loaded(config)
    if isinstance(run, str | os.PathLike):
        return verifier.verify(pathlib.Path(run), checked, document)
    return verifier.verify_each([pathlib.Path(path) for path in run], checked, document)


def figure(
    *runs: Run | Verification | Sequence[Run | Verification],
    ax: Axes | Iterable[Axes] | None = None,
    **options: Unpack[FigureOptions],
) -> Figure:
    """One run with its key points, several overlaid, or one verified run with its logged rates.

    `ax` takes the rate into the caller's axes, in their style; several take a panel each.
    """
    from lrviz.render.figure import draw
    from lrviz.render.look import Look

    axes = [*ax] if isinstance(ax, Iterable) else [ax] if ax else []
    items = _flat(runs)
    if len(items) != 1:
        items = _as_runs(items)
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

    items = _flat([runs])
    names = [os.fspath(path) for path in paths]
    look = Look.of(**options)
    if not (items and names):
        raise LrvizError("there is nothing to save", "pass a run and a name, such as 'lr.png'")
    if len(items) == 1 and not isinstance(items[0], Run):
        tabulated = [] if all(map(is_picture, names)) else _as_runs(items)
        export(tabulated, names, look, verification=items[0])
        return
    drawn = _as_runs(items)
    has_own_names = len({run.name for run in drawn}) == len(drawn)
    distinct = drawn if has_own_names else comparison.told_apart(drawn)
    export(comparison.named(drawn, look.names([run.name for run in distinct])), names, look)


def _as_runs(items: Sequence[Run | Verification]) -> list[Run]:
    """Turn each verified run into a run to draw."""
    from lrviz.runs import Run

    return [item if isinstance(item, Run) else _assemble(item) for item in items]


def _assemble(verification: Verification) -> Run:
    from lrviz.verifier import assemble_run

    return assemble_run(verification)


def _loaded(config: Config | Path) -> Config:
    return config if isinstance(config, Config) else load(config)


def _flat(runs: Iterable[Any]) -> list[Any]:
    """Make one list of runs and lists of them, without those that could not be checked."""
    flat = []
    for run in runs:
        if isinstance(run, str | os.PathLike | Config):
            raise LrvizError("a config is not yet a run", "pass what lrviz.simulate(config) gives")
        if isinstance(run, Iterable):
            flat += _flat(run)
        elif getattr(run, "verdict", None) != "not-checked":
            flat.append(run)
    return flat


def begin_call(given: Mapping[str, Any]) -> Options:
    """Begin a call: check its run options, and forget the files that earlier calls read."""
    forget_files()
    options = Options(**given)
    if options.trainer:
        trainer_named(options.trainer)
    return options
