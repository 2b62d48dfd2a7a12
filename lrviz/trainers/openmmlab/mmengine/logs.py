"""A run's logs as launches, for `verify`."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from lrviz.config import Document, read_document
from lrviz.config.python import read_python
from lrviz.errors import LrvizError
from lrviz.trainers.common import History, Options, Remark
from lrviz.trainers.common.logs import Launch, LogFile, Rates, Reader
from lrviz.trainers.openmmlab.logs import group_inferred, iterations_of, of_likeliest_group
from lrviz.trainers.openmmlab.mmengine import TRAINER
from lrviz.trainers.openmmlab.mmengine.length import BATCHES, EPOCHS
from lrviz.trainers.openmmlab.mmengine.log_files import (
    VIS_DATA,
    find,
    is_log,
    launch_folder,
    read_scalars,
)
from lrviz.trainers.openmmlab.mmengine.run import WRAPPER, MMEngineRun
from lrviz.trainers.openmmlab.records import BASE_RATE, Record, Series, read_text
from lrviz.words import count


def read(files: Sequence[LogFile], options: Options) -> list[Launch]:
    records = list(_records(files))
    # Testing writes such a folder too.
    records = [(r, config) for r, config in records if r.series or r.resumed] or records[-1:]
    launches: list[Launch] = []
    for record, config in records:
        launches.append(_launch(record, config, options, launches))
    return launches


def _records(files: Sequence[LogFile]) -> Iterator[tuple[Record, Path | None]]:
    """Each launch, with the config that was saved beside its scalars if it has no log."""
    folders: dict[Path, list[LogFile]] = {}
    for file in files:
        folders.setdefault(launch_folder(file.path.parent), []).append(file)
    for folder, own in folders.items():
        logged = [record for file in own if is_log(file.path) for record in read_text(file)]
        config = next((file.path for file in own if file.path.suffix == ".py"), None)
        for file in own:
            # Beside several launches, it cannot be told whose they are.
            if file.path.suffix == ".json" and len(logged) < 2:
                logged = logged or [Record(file.name)]
                read_scalars(file, logged[0])
                logged[0].also.append(file.name)
        for record in logged:
            record.also += [str(folder), str(folder / VIS_DATA)]
            yield record, config


def _launch(record: Record, config: Path | None, given: Options, earlier: list[Launch]) -> Launch:
    try:
        document = _document(record, config)
    except LrvizError as error:
        rates = [Rates(s.file, s.steps, s.values) for s in record.series]
        lacks = f"{error.message}; {error.help}" if error.help else error.message
        return Launch(record.name, None, rates, lacks=lacks, also=record.also)
    inferred = record.notes
    options = replace(given, gpus=record.gpus or given.gpus, epochs=None, batch_size=None)
    options = replace(options, resume_epoch=None, before={})
    length, epochs = record.length, document.root.get(EPOCHS)
    if not length and record.total and isinstance(epochs, int) and epochs > 0:
        length = record.total // epochs
    if length:
        options = replace(options, samples=None).changed({BATCHES: length})
    if length and not record.config:
        inferred.append(f"{count(length, 'iteration')} an epoch, from the logged steps")
    history, writer = History(), None
    if record.resumed:
        finished, start = record.resumed
        writer = _writer(earlier, start)
        first = writer or _unlogged(document, options, record, inferred)
        options, history = replace(options, resume_epoch=finished), History(first, start)
    run = MMEngineRun(TRAINER, document, options, history)
    if record.resumed and not writer:
        run.doubts.append(Remark("", "the checkpoint may hold another config's rate or schedulers"))
    rates = [r for series in record.series for r in _rates(run, series)]
    inferred += (note for part in rates for note in group_inferred(part))
    lacks = "it has logged no rate yet"
    if record.series:
        lacks = "it logs only the rate of a parameter group that its constructor sets"
    done = any(run.ends.get(unit) == saved for unit, saved in record.reached.items())
    inferred = list(dict.fromkeys(inferred))
    return Launch(record.name, run, rates, done, inferred=inferred, lacks=lacks, also=record.also)


def _document(record: Record, config: Path | None) -> Document:
    if config:
        return read_document(config)
    if not record.config:
        remedy = "keep the whole .log, or config.py, beside it"
        raise LrvizError("the config that it ran with is not in it", remedy)
    return read_python(record.config)


def _writer(earlier: list[Launch], start: int) -> MMEngineRun | None:
    """The last launch that can have saved a checkpoint after `start` iterations."""
    for run in (launch.run for launch in reversed(earlier)):
        schedule = run.schedule if run else None
        if isinstance(run, MMEngineRun) and schedule and schedule.start < start <= schedule.stop:
            return run
    return None


def _unlogged(
    document: Document, options: Options, record: Record, inferred: list[str]
) -> MMEngineRun:
    """A first launch whose log is not there. Its checkpoint shows how long its epochs were."""
    finished, start = record.resumed or (0, 0)
    inferred.append("the first launch's log is not here, so it is taken to have had this config")
    saves_by_epoch = document.root.get("default_hooks.checkpoint.by_epoch", True)
    if finished and saves_by_epoch and start % finished == 0:
        options = options.changed({BATCHES: start // finished})
    return MMEngineRun(TRAINER, document, options, History())


def _rates(run: MMEngineRun, series: Series) -> Iterator[Rates]:
    schedule = run.schedule
    iterations = iterations_of(series.epochs, series.steps, schedule)
    rates = Rates(series.file, iterations, series.values, series.precision, series.lines)
    if series.name == BASE_RATE:
        # It belongs to no parameter, and auto_scale_lr passes it over.
        yield from [rates] * (run.scale == 1)
    elif schedule is None:
        yield rates
    elif "Default" in str(run.root.get(f"{WRAPPER}.constructor", "Default")):
        yield of_likeliest_group(rates, schedule)
    elif rates.agree(schedule).all():
        yield rates


READER = Reader(find, read)
