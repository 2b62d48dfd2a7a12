"""The trainers that lrviz knows. Each is one folder, and one line of this table."""

import re
from importlib import import_module
from pathlib import Path
from types import ModuleType
from typing import Any, Literal, NamedTuple

from lrviz.config import Document, UnknownValue, detect_language, parse
from lrviz.errors import LrvizError
from lrviz.source import Source
from lrviz.trainers.common import Options, Plan, Trainer
from lrviz.trainers.common.edits import plan_with_edits
from lrviz.words import join_words

# The modules that only some commands need. A trainer supports a command by having its module.
Job = Literal["command", "data", "logs", "adapt"]
_WITHOUT_JOB = {
    "command": ("does not read the command line", "use lrviz audit"),
    "data": ("does not count the data", "pass --samples N"),
    "logs": ("does not read the logs", ""),
    "adapt": ("does not adapt the configs", "edit a copy, and compare the two with lrviz plot"),
}


class TrainerRow(NamedTuple):
    """Where a trainer's code is, and how to tell its files without importing it."""

    package: str  # holds TRAINER, and is imported only when a file may be its own
    language: str
    pattern: str  # a regular expression that marks a file in a folder as worth reading
    sure_pattern: str  # one that no other program's file matches; --fix in a folder needs it
    other_language_pattern: str = ""  # one that marks a file in the other language as its own
    outputs: str = ""  # one for the names of its logs, by which `verify` tries it first

    def may_own(self, source: Source) -> bool:
        """Tell whether a file is in this trainer's language, or bears its mark in the other one."""
        if detect_language(source) == self.language:
            return True
        pattern = self.other_language_pattern
        return bool(pattern) and _contains_pattern(source, pattern)


def _contains_pattern(source: Source, pattern: str) -> bool:
    # The patterns mark a line's start with \n, which is found many times faster than ^.
    return bool(re.search(pattern, "\n" + source.text))


TRAINERS = {
    "openpcdet": TrainerRow(
        "openpcdet",
        "yaml",
        pattern=r"(OPTIMIZATION|OPTIMIZER|PCT_START|_BASE_CONFIG_)['\"]? *[:：]",
        sure_pattern=r"adam_(onecycle|cosineanneal)|(_BASE_CONFIG_|DECAY_STEP_LIST) *:",
        outputs=r"train_\d{8}-\d{6}",
    ),
    "pointrcnn": TrainerRow(
        "pointrcnn",
        "yaml",
        pattern=r"(DIV_FACTOR|BN_DECAY_STEP_LIST) *:",
        sure_pattern=r"adam_onecycle|BN_DECAY_STEP_LIST *:",
    ),
    "dota": TrainerRow(
        "dota",
        "yaml",
        pattern=r"(MXNET_VERSION|BATCH_IMAGES|END2END|warmup_step|\nsymbol)['\"]? *[:：]"
        r"|lr_step *: *['\"]",
        sure_pattern=r"(?m)^(MXNET_VERSION|symbol) *:",
        outputs=r"(\d\d-){4}\d\d\.log",
    ),
    "ultralytics": TrainerRow(
        "ultralytics",
        "yaml",
        pattern=r"\n(lr0|lrf|warmup_epochs|cos_lr|imgsz|batch|epochs) *:",
        sure_pattern=r"(?mi)^model *:.*(yolo|rtdetr)|^(lrf|close_mosaic|warmup_bias_lr) *:",
        other_language_pattern=r"(?s)\A(?=.*ultralytics)(?=.*(from|import) ultralytics\b)"
        r".*\.train\(",
        outputs=r"results\.csv",
    ),
    "det3d": TrainerRow(
        "openmmlab.det3d", "python", pattern=r"\nlr_config *=", sure_pattern=r"(?m)^lr_config *="
    ),
    "mmcv": TrainerRow(
        "openmmlab.mmcv",
        "python",
        pattern=r"\n(_base_|lr_config|total_epochs) *=|\nrunner *= *(dict\(|\{)",
        sure_pattern=r"(?m)^(_base_|lr_config) *=",
        other_language_pattern=r"\n(lr_config|optimizer_config):",
        outputs=r"\d{8}_\d{6}\.log",
    ),
    "mmengine": TrainerRow(
        "openmmlab.mmengine",
        "python",
        pattern=r"\n(_base_|param_scheduler|optim_wrapper|train_cfg) *=|\nwith read_base",
        sure_pattern=r"(?m)^(_base_|param_scheduler|optim_wrapper) *=|^with read_base",
        outputs=r"\d{8}_\d{6}",
    ),
}


def import_package(name: str) -> ModuleType:
    """Import a trainer's package. Raises LrvizError for a name that is not in TRAINERS."""
    if name not in TRAINERS:
        raise LrvizError(f"there is no trainer '{name}'", f"use {join_words(TRAINERS, 'or')}")
    return import_module(f"{__name__}.{TRAINERS[name].package}")


def has_job(name: str, job: Job) -> bool:
    """Tell whether a trainer's folder has the module for a job, without importing anything."""
    paths = (Path(top, *TRAINERS[name].package.split("."), job) for top in __path__)
    return any(
        path.with_suffix(".py").exists() or (path / "__init__.py").exists() for path in paths
    )


def list_trainers_with_job(job: Job) -> list[str]:
    """List the names of the trainers for which lrviz can do a job."""
    return [name for name in TRAINERS if has_job(name, job)]


def import_job(name: str, job: Job) -> ModuleType:
    """Import the module for one of a trainer's jobs, or say that lrviz cannot do that job."""
    package = import_package(name)
    if not has_job(name, job):
        limitation, remedy = _WITHOUT_JOB[job]
        raise LrvizError(f"lrviz {limitation} of {package.TRAINER.title}", remedy)
    return import_module(f"{package.__name__}.{job}")


def trainer_named(name: str) -> Trainer[Any]:
    """Import a trainer by its name in TRAINERS. Raises LrvizError for any other name."""
    trainer: Trainer[Any] = import_package(name).TRAINER
    return trainer


def looks_like_config(source: Source) -> bool:
    """Tell from its text alone whether a file may be some trainer's config, and worth parsing."""
    language = detect_language(source)
    for row in TRAINERS.values():
        pattern = row.pattern if row.language == language else row.other_language_pattern
        if pattern and _contains_pattern(source, pattern):
            return True
    return False


def recognise(document: Document) -> Trainer[Any] | None:
    """Find the first trainer that takes a config for one of its own, or None if none does."""
    names = [name for name, row in TRAINERS.items() if row.may_own(document.source)]
    for trainer in map(trainer_named, names):
        if trainer.recognises(document.root):
            return trainer
    if not any(isinstance(node.value, UnknownValue) for node in document.root.entries.values()):
        return None
    # Code that fails, or that lrviz cannot follow, hides the values that the bases had set.
    base_roots = [parse(base).root for base in document.bases]
    for trainer in map(trainer_named, names):
        if any(map(trainer.recognises, base_roots)):
            return trainer
    return None


def plan_of(document: Document, options: Options) -> Plan[Any]:
    """Plan a config under the run options. Raises LrvizError if no trainer recognises it."""
    trainer = trainer_named(options.trainer) if options.trainer else recognise(document)
    if trainer is None:
        raise LrvizError(
            f"{document.source.name} is not a training config of any known trainer",
            f"if it is one, check the spelling and case of its keys, "
            f"or pass --trainer with {join_words(TRAINERS, 'or')}",
        )
    return plan_with_edits(trainer, document, options.launch())
