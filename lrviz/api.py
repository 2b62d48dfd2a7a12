"""The Python API. The names are also importable from `lrviz` itself."""

from __future__ import annotations

import os
import pathlib
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, TypedDict

from lrviz.auditor import Report, Selection, audit_paths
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
    from lrviz.checker import Check
    from lrviz.simulation import Simulation
    from lrviz.verifier import Verification

__all__ = ["Config", "Finding", "LrvizError"]

Path = str | os.PathLike[str]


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
    size: tuple[float, float] | str | None
    title: str | None
    label: str | Sequence[str] | None
    x: str | None
    panels: str | Sequence[str] | None


def load(path: Path) -> Config:
    """Read a config, to simulate or audit it more than once. Nothing in it is run."""
    return read_document(path)


def simulate(config: Config | Path, **options: Unpack[RunOptions]) -> Simulation:
    """The schedule that the trainer would run. Raises LrvizError where that cannot be known."""
    from lrviz import simulation

    return simulation.simulate(_loaded(config), begin_call(options))


def compare(
    *configs: Config | Path,
    sweep: Mapping[str, Sequence[Any]] | None = None,
    **options: Any,
) -> list[Simulation]:
    """A simulation for each config, and for each value of a swept key or run option.

    A run option is one value for all configs, or a list with one for each.
    """
    from lrviz import comparison

    given: list[Any] = comparison.for_each(options, len(configs))
    return comparison.compare([*map(_loaded, configs)], [*map(begin_call, given)], sweep or {})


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


def select_rules(select: Collection[str], ignore: Collection[str]) -> Selection:
    """Raises LrvizError for a rule that does not exist."""
    select, ignore = ([rules] if isinstance(rules, str) else rules for rules in (select, ignore))
    for rule in sorted({*select} & {*ignore}):
        raise LrvizError(f"{rule} is both selected and ignored", "name it once")
    if select or ignore:
        from lrviz.catalog import manuals_of

        for rule in {*select, *ignore} - {rule_id(shared) for shared in SHARED_RULES}:
            manuals_of(rule)  # refuses an unknown one, at the cost of importing every trainer
    return Selection(select, ignore)


def check(
    command: str | Sequence[str],
    *,
    torch: str | None = None,
    ignore: Collection[str] = (),
    **options: Unpack[RunOptions],
) -> Check:
    """What a launch command would do if it were started here and now. It is never started."""
    from lrviz import checker

    accepted = select_rules((), ignore).ignore
    return checker.check(command, checker.Request(begin_call(options), torch, ignore=accepted))


def adapt(
    config: Config | Path,
    *paths: Path,
    scale: str | None = None,
    log: bool = False,
    **options: Unpack[RunOptions],
) -> Adaptation:
    """A recipe for the launch that the options describe; `before` says what it was made for.

    `paths` get the new config, and pictures or a table of both curves. None may exist yet.
    """
    from lrviz import adapter
    from lrviz.render.adaptation import config_among, write
    from lrviz.render.look import Look

    recipe = _loaded(config)
    names, before = [os.fspath(path) for path in paths], options.pop("before", {})
    new_config = config_among(names, recipe)
    adaptation = adapter.adapt(recipe, begin_call(options), before, scale, new_config)
    write(adaptation, names, new_config, Look.of(log=log))
    return adaptation


def verify(run: Path, **options: Unpack[RunOptions]) -> Verification:
    """The rates in an output folder, a log or an event file, held against the logged config."""
    from lrviz import verifier

    return verifier.verify(pathlib.Path(run), begin_call(options))


def figure(
    *runs: Simulation | Sequence[Simulation] | Verification,
    ax: Axes | Iterable[Axes] | None = None,
    **options: Unpack[FigureOptions],
) -> Figure:
    """One run with its key points, several overlaid, or one verified run with its logged rates.

    `ax` takes the rate into the caller's axes, in their style; several take a panel each.
    """
    from lrviz.render.figure import draw
    from lrviz.render.look import Look

    axes = [*ax] if isinstance(ax, Iterable) else [ax] if ax else []
    return draw(_flat(runs), Look.of(**options), axes)


def save(
    runs: Simulation | Sequence[Simulation] | Verification,
    *paths: Path,
    **options: Unpack[FigureOptions],
) -> None:
    """Write PNG, SVG, PDF or CSV files, by their extensions: all of them, or none."""
    from lrviz import comparison
    from lrviz.render.export import export
    from lrviz.render.look import Look
    from lrviz.simulation import Simulation

    each, names, look = _flat([runs]), [os.fspath(path) for path in paths], Look.of(**options)
    if not (each and names):
        raise LrvizError("there is nothing to save", "pass a run and a name, such as 'lr.png'")
    if all(isinstance(run, Simulation) for run in each):
        distinct = each if len({s.name for s in each}) == len(each) else comparison.told_apart(each)
        each = comparison.named(each, look.names([s.name for s in distinct]))
    export(each, names, look)


def _loaded(config: Config | Path) -> Config:
    return config if isinstance(config, Config) else load(config)


def _flat(runs: Iterable[Any]) -> list[Any]:
    """Runs and lists of them as one list."""
    if any(isinstance(run, str | os.PathLike | Config) for run in runs):
        raise LrvizError("a config is not yet a run", "pass what lrviz.simulate(config) gives")
    return [one for run in runs for one in (_flat([*run]) if isinstance(run, Iterable) else [run])]


def begin_call(given: Mapping[str, Any]) -> Options:
    """Begin a call: check its run options, and forget the files that earlier calls read."""
    forget_files()
    options = Options(**given)
    if options.trainer:
        trainer_named(options.trainer)
    return options
