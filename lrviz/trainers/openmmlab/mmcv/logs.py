"""A run's logs as launches, for `verify`."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from lrviz import limits
from lrviz.config import Document
from lrviz.config.python import read_python
from lrviz.errors import LrvizError
from lrviz.trainers.common import History, Options
from lrviz.trainers.common.logs import Launch, LogFile, Rates, Reader
from lrviz.trainers.openmmlab.logs import (
    agreeing,
    group_inferred,
    iterations_of,
    of_likeliest_group,
)
from lrviz.trainers.openmmlab.mmcv import TRAINER
from lrviz.trainers.openmmlab.mmcv.length import LOADED, gpus_of, read_batch
from lrviz.trainers.openmmlab.mmcv.log_files import JSON, Record, find, read_json, read_text
from lrviz.trainers.openmmlab.mmcv.run import MMCVRun
from lrviz.trainers.openmmlab.sections import type_of
from lrviz.words import count

_USUAL_INTERVAL, _MOST_LENGTHS = 50, 200


def read(files: Sequence[LogFile], options: Options) -> list[Launch]:
    """A .log has all that its .log.json has, and finer rates, so that is read only when alone."""
    names = {file.name for file in files}
    launches: list[Launch] = []
    for file in files:
        if file.path.suffix != JSON:
            twin = list(names & {file.name + JSON})
            for record in read_text(file):
                launches.append(replace(_launch(record, options, launches), also=twin))
        elif file.name.removesuffix(JSON) not in names:
            launches.append(_launch(read_json(file), options, launches))
    return launches


def _launch(record: Record, given: Options, earlier: list[Launch]) -> Launch:
    try:
        if record.config is None:
            raise LrvizError("the config that it ran with is not in it; keep its first lines")
        document = read_python(record.config)
    except LrvizError as error:
        return Launch(record.name, None, [_rates(record, None)], lacks=error.message)
    options = replace(given, epochs=None, batch_size=None, resume_epoch=None, before={})
    options = replace(options, trainer_version=given.trainer_version or record.script)
    options = replace(options, gpus=None) if document.root.find("gpu_ids") else options
    setting = _Setting(record, document, options, earlier)
    run = setting.run(record.length)
    launch = Launch(record.name, run, [], lacks="it has logged no rate yet")
    is_stale = record.name.endswith(JSON) and record.resumed is not None
    if run.runner.by_epoch and record.values and not record.length and (is_stale or not run.length):
        run = max(setting.candidates(run), key=lambda r: agreeing(_rates(record, r), r.schedule))
        launch.run, launch.by_epoch = run, True
        launch.inferred.append(
            f"{count(run.length or 0, 'iteration')} an epoch fits best; only the .log gives it"
        )
    rates = _rates(record, run)
    launch.inferred += group_inferred(rates)
    if run.schedule and not rates.agree(run.schedule).all():
        if is_stale:
            lacks = "it holds the checkpoint's config in place of its own; keep the .log beside it"
            return replace(launch, lacks=lacks, inferred=[])
        if "Default" not in str(document.root.get("optimizer.constructor", "Default")):
            return replace(launch, lacks="it logs the rate of a group that its constructor sets")
    return replace(launch, rates=[rates], finished=record.done == run.runner.extent)


class _Setting(NamedTuple):
    record: Record
    document: Document
    options: Options
    earlier: list[Launch]

    def run(self, length: int | None, start: int | None = None) -> MMCVRun:
        """The launch, if its epochs had this length and its count began at `start`."""
        options, history = self.options, History()
        if self.record.resumed:
            finished, logged = self.record.resumed
            history = History(self._writer(finished, logged), start or logged)
            options = replace(options, resume_epoch=finished)
        run = MMCVRun(TRAINER, self.document, options, history)
        if not (length and (batch := read_batch(run))):
            return run
        samples = min(length * int(batch.value), limits.ITERATIONS)
        before = history.previous and history.previous.options.samples
        if before and 0 <= samples - before < batch.value:
            samples = before  # only the padding differs
        options = replace(options, samples=samples, gpus=gpus_of(run))
        return MMCVRun(TRAINER, self.document, options, history._replace(flags=[LOADED]))

    def _writer(self, finished: int, start: int) -> MMCVRun | None:
        """The last launch that can have saved the checkpoint."""
        for run in (launch.run for launch in reversed(self.earlier)):
            if isinstance(run, MMCVRun) and (schedule := run.schedule):
                saved_at = schedule.epochs.start_of(finished) if schedule.by_epoch else start
                if schedule.start < saved_at <= schedule.stop:
                    return run
        return None

    def candidates(self, run: MMCVRun) -> Iterator[MMCVRun]:
        """An epoch ends less than one logging interval after its last logged step."""
        least, interval = max(self.record.points[1::3]), run.root.get("log_config.interval")
        spread = min(interval, _MOST_LENGTHS) if isinstance(interval, int) else _USUAL_INTERVAL
        finished, saved = self.record.resumed or (0, 0)
        if finished and saved // finished >= least:
            yield self.run(saved // finished)
        for length in range(least, least + max(spread, 1)):
            yield self.run(length)
            # On other GPUs, the checkpoint's count is rescaled.
            gpus = round(gpus_of(run) * saved / (finished * length or 1))
            if finished and gpus and gpus != gpus_of(run):
                yield self.run(length, int(saved * gpus_of(run) / gpus))


def _rates(record: Record, run: MMCVRun | None) -> Rates:
    epochs, steps, lines = np.asarray(record.points).reshape(-1, 3).T
    schedule = run.schedule if run else None
    iterations = iterations_of(epochs, steps, schedule if run and _logs_by_epoch(run) else None)
    rates = Rates(record.name, iterations, record.values, record.precision, lines)
    return of_likeliest_group(rates, schedule)


def _logs_by_epoch(run: MMCVRun) -> bool:
    """If not, a line gives the run's own count of iterations, whatever its epoch."""
    section = run.root.find("log_config.hooks")
    hooks = section.entries.values() if section else ()
    return all(hook.get("by_epoch", True) for hook in hooks if type_of(hook) == "TextLoggerHook")


READER = Reader(find, read)
