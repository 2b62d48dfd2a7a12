"""From what a launch wrote to its Run: its size, its revision, and where it went on from."""

from __future__ import annotations

import re
from dataclasses import replace
from itertools import chain

from lrviz.config import Document
from lrviz.source import Span
from lrviz.trainers.common import History, Options, Run
from lrviz.trainers.common.logs import Launch, Suspect
from lrviz.trainers.openpcdet import TRAINER
from lrviz.trainers.openpcdet.logs.board import Board
from lrviz.trainers.openpcdet.logs.text import Transcript
from lrviz.trainers.openpcdet.run import MERGED
from lrviz.words import count

_ONLY_IN_EVENTS = (
    "this log holds no rates; they are in the launch's event file, which belongs in tensorboard/"
)


class Sequel:
    """The launches of one output folder, each in the light of those before it."""

    def __init__(self, options: Options):
        self.given = options
        self.launches: list[Launch] = []
        self._earlier: list[tuple[Transcript, Run]] = []

    def add(self, log: Transcript, board: Board | None, document: Document | None) -> None:
        copied = (copy.rates for copy in log.copies if copy.rates.first is not None)
        printed = log.rates if log.rates.first is not None else next(copied, log.rates)
        also = [*(copy.file for copy in log.copies), *([board.file.name] if board else [])]
        launch = Launch(log.file, None, printed, log.finished, also=also)
        self.launches.append(launch)
        if document is None:
            launch.reached = board.first_step if board else None
            launch.lacks = "the config is missing from its log"
            return
        first = board.first_step if board and printed.first is None else printed.first
        run = self._run(log, document, self._options(log, launch), first)
        if board and log.finished and not run.options.samples:
            run = self._sized_by_last_step(run, board, launch)
        launch.run = run
        if board and run.schedule:
            launch.rates = chain(printed, board.rates(run.schedule))
        elif board:
            launch.reached = board.first_step
        elif log.began and not run.idle and not _prints_rates(log):
            launch.lacks = _ONLY_IN_EVENTS
        if document is not log.document:
            launch.inferred.append(f"the config is {document.source.name}, as no log holds it")
        if run.history and (previous := run.history.previous) and (went_on := previous.schedule):
            cause = "the trainer went on with the schedule of the launch before"
            launch.suspects = lambda: [Suspect(cause, went_on)]
        self._earlier.append((log, run))

    def _options(self, log: Transcript, launch: Launch) -> Options:
        given, first = self.given, log.first
        per_gpu, total = log.number("batch_size"), log.number("total_batch_size")
        gpus, batch = given.gpus, given.batch_size
        if per_gpu:
            is_single = log.options.get("launcher", "none") == "none"
            gpus = max(1, total // per_gpu) if total else 1 if is_single else gpus
            batch = per_gpu * (gpus or 1)
        epochs = log.number("epochs") or (first and first.epochs) or given.epochs
        # The count that a fork's dataset logs need not be its length, so the user may know better.
        samples = log.samples if first else given.samples or log.samples
        if first and first.batches:
            gpus, batch = (gpus, batch) if batch else (1, 1)
            is_merged = log.options.get(MERGED) == "True"
            if not samples or (-(-samples // batch) != first.batches and not is_merged):
                samples = first.batches * batch
                launch.inferred.append(
                    f"the sample count, from {count(first.batches, 'iteration')} an epoch"
                )
        version = given.trainer_version or _version(log)
        return replace(
            given,
            samples=samples,
            gpus=gpus,
            batch_size=batch,
            epochs=epochs,
            trainer_version=version,
        )

    def _run(self, log: Transcript, document: Document, options: Options, first: int | None) -> Run:
        flags = [MERGED] if log.options.get(MERGED) == "True" else []
        fresh = replace(options, resume_epoch=None, before={})
        unbroken = TRAINER.run(TRAINER, document, fresh, History(flags=flags))
        epoch, start = self._resumed_at(log, first)
        if not (epoch or start):
            lost = log.checkpoint if log.began and log.checkpoint else None
            if lost is None or lost.loaded:
                return unbroken
            line = log.source.line(lost.line)
            span = Span(log.source, line.start + line.text.index("==>"), line.end)
            return TRAINER.run(TRAINER, document, fresh, History(lost=span, flags=flags))
        previous = self._writer(log, epoch, start)
        if epoch is None:
            before = (previous or unbroken).schedule
            epoch = before.epochs.of(start) if before else 0
        if start is None:
            own = TRAINER.run(TRAINER, document, options.first_launch(), None)
            before = (previous or own).schedule
            start = before.epochs.start_of(epoch) if before else None
        history = History(previous, start, flags=flags)
        return TRAINER.run(TRAINER, document, replace(options, resume_epoch=epoch), history)

    def _resumed_at(self, log: Transcript, first: int | None) -> tuple[int | None, int | None]:
        """The checkpoint's finished epochs and its iteration count, where the log shows them."""
        loaded = log.checkpoint if log.checkpoint and log.checkpoint.loaded else None
        if place := log.first:
            if not (loaded or place.epoch or place.iteration != place.batch) or place.epoch < 0:
                return None, None
            return place.epoch, max(0, place.iteration - (0 if place.is_aligned else place.batch))
        named = re.search(r"checkpoint_epoch_(\d{1,9})\b", loaded.path) if loaded else None
        epoch = int(named[1]) if named else self.given.resume_epoch
        if first is not None and first <= 1:
            return None, None
        return (epoch, first) if loaded or not log.options else (None, None)

    def _writer(self, log: Transcript, epoch: int | None, start: int | None) -> Run | None:
        """The latest launch that can have written the checkpoint."""
        path = log.checkpoint.path.replace("\\", "/") if log.checkpoint else ""
        for earlier, run in reversed(self._earlier):
            folder = f"{earlier.tag}/{earlier.options.get('extra_tag')}/ckpt/"
            is_own = folder in path if "/ckpt/" in path else earlier.tag == log.tag
            if not (is_own and earlier.began and run.schedule):
                continue
            schedule = run.schedule
            saved = schedule.epochs.start_of(epoch or 0) if start is None else start
            reach = schedule.stop
            if not earlier.finished and _prints_rates(earlier):
                # A checkpoint can be saved between two progress lines.
                interval = earlier.number("logger_iter_interval") or 0
                reach = min(reach, (earlier.rates.last or -interval) + interval + 1)
            if schedule.start < saved <= reach and epoch in (None, schedule.epochs.of(saved)):
                return run
        return None

    def _sized_by_last_step(self, run: Run, board: Board, launch: Launch) -> Run:
        """For a dataset that logs no count."""
        epochs = (run.options.epochs or 0) - (run.resumed_at or 0)
        length = round((board.last_step() - board.first_step) / epochs) if epochs > 0 else 0
        if length < 1 or not run.options.batch_size:
            return run
        launch.inferred.append(f"{count(length, 'iteration')} an epoch, from the last step")
        return run.varied(samples=length * run.options.batch_size)


def _prints_rates(log: Transcript) -> bool:
    return log.options.get("use_tqdm_to_record") == "False"


def _version(log: Transcript) -> str | None:
    """Only whether it resumes inside an epoch bears on the rates."""
    is_recent = not log.options or "use_tqdm_to_record" in log.options
    return None if (log.first.is_aligned if log.first else is_recent) else "0.5.2"
