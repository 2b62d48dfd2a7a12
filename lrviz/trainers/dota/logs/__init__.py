"""An output folder with a log for each launch, or a capture of the standard output, or both."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from lrviz.errors import LrvizError
from lrviz.trainers.common import Options, Plan, make_plan
from lrviz.trainers.common.launch import SIZES
from lrviz.trainers.common.logs import (
    LogFile,
    LoggedLaunch,
    LogReader,
    Suspect,
    config_beside,
    files_in,
    head,
)
from lrviz.trainers.dota import TRAINER
from lrviz.trainers.dota.curve import Settings
from lrviz.trainers.dota.logs import size
from lrviz.trainers.dota.logs.rates import logged_rates
from lrviz.trainers.dota.logs.text import DotaLog, is_log, transcripts
from lrviz.trainers.dota.vocabulary import key

_NO_DECAY = "this trainer logs its rate only at a decay, and there has been none"
_NO_CONFIG = "its config is cut off or mixed with other output; put its YAML in the same folder"


def find(path: Path) -> list[Path]:
    """For a file, the logs beside it too: they tell what its checkpoint came from."""
    if path.is_dir():
        return [file for file in files_in(path, "*.log", "*.txt", "*.out") if is_log(file)]
    if is_log(path):
        return list(dict.fromkeys([*filter(is_log, files_in(path.parent, "*.log")), path]))
    if "testing config:{" in head(path) or "testing cfg:{" in head(path):
        raise LrvizError(f"{path} is the log of an evaluation", "name the training's log or folder")
    return []


def read(files: Sequence[LogFile], options: Options) -> list[LoggedLaunch]:
    logs = _in_order([log for file in files for log in transcripts(file)])
    given = options.launch()
    # A logged config has the rest, while one beside the log may have been edited since.
    bare, told = replace(given.without(*SIZES), checkpoint=None), given.without("samples")
    plans = {
        log: make_plan(TRAINER, document, bare if log.document else told)
        for log in logs
        if (document := log.document or config_beside(Path(log.file).parent, "lr_step"))
    }
    sizes = size.of_launches(plans, given.samples)
    launches: dict[DotaLog, LoggedLaunch] = {}
    for log in logs:
        if plan := plans.get(log):
            launch = sizes[log].over(plan.launch)
            plan = make_plan(TRAINER, plan.document, launch, _writer(plan, launches))
        launches[log] = _logged(log, plan)
    return list(launches.values())


def _in_order(found: Sequence[DotaLog]) -> list[DotaLog]:
    """Logs go by their time. An output has none, and joins the log of the same launch."""
    logs = sorted((log for log in found if log.time is not None), key=lambda log: log.time or "")
    alone = []
    for output in (each for each in found if each.time is None):
        twins = [at for at, log in enumerate(logs) if not log.also and _is_same(log, output)]
        if not twins:
            alone.append(output)
            continue
        logs[twins[-1]] = replace(
            logs[twins[-1]],
            images=output.images,
            listed=output.listed,
            arguments=output.arguments,
            also=(output.file,),
        )
    return [*alone, *logs]


def _is_same(log: DotaLog, output: DotaLog) -> bool:
    one, other = (
        (each.batches and each.batches.first, each.document and each.document.root.get("TRAIN"))
        for each in (log, output)
    )
    return bool(log.document) and one == other


def _writer(plan: Plan[Settings], history: Mapping[DotaLog, LoggedLaunch]) -> Plan[Settings] | None:
    """The latest launch that finished the epoch which this one goes on from."""
    prefix = key("model_prefix")
    for log, launch in reversed([*history.items()]):
        if (first := launch.plan) and first.reading.settings:
            stage = first.reading.settings.stages[0]
            done = stage.end if launch.finished else log.done
            is_own = first.root.get(prefix) == plan.root.get(prefix)
            if is_own and stage.begin < plan.resumed_at <= done:
                return first
    return None


def _logged(log: DotaLog, plan: Plan[Settings] | None) -> LoggedLaunch:
    schedule, settings = (plan.schedule, plan.reading.settings) if plan else (None, None)
    batches = log.batches
    if plan and not (batches or log.updates or log.done):
        return LoggedLaunch(log.file, plan, (), also=log.also)
    if not (plan and schedule and settings and len(settings.stages) == 1):
        lacks = _NO_DECAY if plan else _NO_CONFIG
        if settings and len(settings.stages) > 1:
            plan, lacks = None, "the stages of alternate training are not verified"
        reached = 0 if log.updates or log.arguments else None  # so it has rates
        return LoggedLaunch(log.file, plan, (), reached=reached, lacks=lacks, also=log.also)
    epochs = schedule.epochs
    seen = [schedule.start, epochs.start_of(log.done) - 1]
    seen += (schedule.start + update.iteration for update in log.updates)
    if batches:
        seen.append(epochs.start_of(batches.epoch) + min(batches.batch, epochs.length - 1))
    # The standard output does not mark the end of an epoch.
    unseen = batches.gap if batches and log.time is None else 0
    finished = max(seen) + unseen >= schedule.stop - 1
    reached = schedule.stop - 1 if finished else max(seen)
    inferred = size.inference(plan.launch)
    if plan.document is not log.document:
        inferred.append(f"the config is {plan.document.source.name}, as no log holds it")
    return LoggedLaunch(
        log.file,
        plan,
        list(logged_rates(log, settings, schedule, reached)),
        finished,
        reached,
        inferred,
        _NO_DECAY,
        by_epoch=plan.launch.samples is None,
        suspects=lambda: _other_size(log, plan, epochs.length),
        also=log.also,
        explanations=["This trainer logs its rate only at a decay, so the warm-up is not checked."],
    )


def _other_size(log: DotaLog, plan: Plan[Settings], length: int) -> Iterator[Suspect]:
    samples = size.inferred(log, plan, ()).samples
    if samples and (schedule := plan.under(replace(plan.launch, samples=samples)).schedule):
        lengths = f"{schedule.epochs.length:,} iterations an epoch, not {length:,}"
        yield Suspect(f"another run length: the decays are those of {lengths}", schedule)


READER = LogReader(find, read)
