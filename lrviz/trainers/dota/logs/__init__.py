"""An output folder with a log for each launch, or a capture of the standard output, or both."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from lrviz.errors import LrvizError
from lrviz.trainers.common import History, Options, Run
from lrviz.trainers.common.logs import Launch, LogFile, Reader, Suspect, files_in, head
from lrviz.trainers.dota import TRAINER
from lrviz.trainers.dota.logs import size
from lrviz.trainers.dota.logs.rates import logged_rates
from lrviz.trainers.dota.logs.text import LOGGED_CONFIG, PRINTED_CONFIG, Transcript, transcripts
from lrviz.trainers.dota.run import DotaRun
from lrviz.trainers.dota.vocabulary import ALTERNATE, key

_NO_DECAY = "this trainer logs its rate only at a decay, and there has been none"
_DATASET = ("dataset.dataset", "dataset.image_set", "dataset.dataset_path")


def find(path: Path) -> list[Path]:
    """For a file, the logs beside it too: they tell what its checkpoint came from."""
    if path.is_dir():
        return [file for file in files_in(path, "*.log", "*.txt", "*.out") if _is_log(file)]
    if _is_log(path):
        return list(dict.fromkeys([*filter(_is_log, files_in(path.parent, "*.log")), path]))
    if "testing config:{" in head(path) or "testing cfg:{" in head(path):
        raise LrvizError(f"{path} is the log of a test", "name the training's log or folder")
    return []


def _is_log(path: Path) -> bool:
    text = head(path)
    return "'lr_step': " in text and bool(LOGGED_CONFIG.search(text) or PRINTED_CONFIG.search(text))


def read(files: Sequence[LogFile], options: Options) -> list[Launch]:
    logs = _in_order([log for file in files for log in transcripts(file)])
    # The config has the rest.
    given = Options(set=options.set, trainer=options.trainer)
    bare = {log: DotaRun(TRAINER, log.document, given, History()) for log in logs if log.document}
    sizes = _sizes(bare, options.samples)
    launches: dict[Transcript, Launch] = {}
    for log in logs:
        launch = Launch(log.file, None, (), also=log.also)
        launch.reached = 0 if log.updates or log.plan else None  # until its length is known
        if log not in bare:
            launch.lacks = "its config is cut off, or mixed with other output"
        elif bare[log].script is ALTERNATE:
            launch.lacks = "the stages of alternate training are not verified"
        else:
            found = sizes[log]
            sized = replace(given, samples=found and found.samples)
            history = History(_writer(bare[log], launches))
            launch.run = run = DotaRun(TRAINER, bare[log].document, sized, history)
            _fill(launch, log, run, found)
        launches[log] = launch
    return list(launches.values())


def _in_order(found: Sequence[Transcript]) -> list[Transcript]:
    """Logs go by their time. An output has none, and joins the log of the same launch."""
    logs = sorted((each for each in found if each.is_log), key=lambda log: log.time)
    alone = []
    for output in (each for each in found if not each.is_log):
        twins = (log for log in reversed(logs) if not log.also and _is_same(log, output))
        if twin := next(twins, None):
            twin.absorb(output)
        else:
            alone.append(output)
    return [*alone, *logs]


def _is_same(log: Transcript, output: Transcript) -> bool:
    if not (log.document and output.document) or log.first_batch != output.first_batch:
        return False
    return bool(log.document.root.get("TRAIN") == output.document.root.get("TRAIN"))


def _sizes(
    runs: dict[Transcript, DotaRun], given: int | None
) -> dict[Transcript, size.Size | None]:
    sizes = {
        log: size.stated(log, run) or (size.Size(given) if given else size.inferred(log, run, ()))
        for log, run in runs.items()
    }
    known = [
        (_images(runs[log]), found.samples) for log, found in sizes.items() if found and found.exact
    ]
    for log, found in sizes.items():
        if not (found and found.exact):
            others = (samples for images, samples in known if images == _images(runs[log]))
            sizes[log] = size.inferred(log, runs[log], others)
    return sizes


def _images(run: Run) -> list[object]:
    return [run.root.get(name) for name in _DATASET]


def _writer(run: Run, earlier: dict[Transcript, Launch]) -> Run | None:
    """The latest launch that finished the epoch which this one goes on from."""
    prefix = key("model_prefix")
    for log, launch in reversed(earlier.items()):
        first = launch.run
        if not (run.resumed_at and isinstance(first, DotaRun) and first.recipes):
            continue
        done = first.recipes[0].end if launch.finished else log.done or 0
        is_own = first.root.get(prefix) == run.root.get(prefix)
        if is_own and first.recipes[0].begin < run.resumed_at <= done:
            return first
    return None


def _fill(launch: Launch, log: Transcript, run: DotaRun, found: size.Size | None) -> None:
    schedule = run.schedule
    if not (log.last or log.updates or log.done):
        launch.reached = None
        return
    launch.lacks = _NO_DECAY
    if not (schedule and found):
        return
    launch.inferred, launch.by_epoch = [found.inferred] * bool(found.inferred), not found.exact
    epoch, batch = log.last or (run.recipes[0].begin, 0)
    reached = schedule.epochs.start_of(epoch) + min(batch, run.length - 1)
    reached = max(reached, schedule.epochs.start_of(log.done or 0) - 1)
    reached = max([reached, *(schedule.start + update.iteration for update in log.updates)])
    # The standard output does not mark the end of an epoch.
    launch.finished = reached + (0 if log.is_log else log.gap) >= schedule.stop - 1
    launch.reached = schedule.stop - 1 if launch.finished else reached
    launch.rates = logged_rates(log, run, schedule, launch.reached)
    launch.suspects = lambda: _other_size(log, run)


def _other_size(log: Transcript, run: DotaRun) -> Iterator[Suspect]:
    fitted = size.inferred(log, run, ())
    if fitted and (schedule := run.varied(samples=fitted.samples).schedule):
        lengths = f"{schedule.epochs.length:,} iterations an epoch, not {run.length:,}"
        yield Suspect(f"another run length: the decays are those of {lengths}", schedule)


READER = Reader(find, read)
