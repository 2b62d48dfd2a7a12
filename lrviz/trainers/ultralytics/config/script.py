"""The config of a script: the keywords of one call of `train()`, over its `cfg` file."""

from pathlib import Path

from lrviz.config import Document, Node, read_document
from lrviz.source import Source
from lrviz.trainers.common import Launch, Problem, Tree
from lrviz.trainers.common.rules.kinds import cannot_simulate, uncertain_schedule
from lrviz.trainers.ultralytics.code.script import find_stage, read_script
from lrviz.trainers.ultralytics.code.stage import Disk, TrainingStage, Unfollowed
from lrviz.trainers.ultralytics.code.traits import find_traits
from lrviz.trainers.ultralytics.config import releases
from lrviz.trainers.ultralytics.config.choice import choose_release
from lrviz.trainers.ultralytics.config.dataset import find_file

_NOT_INHERITED = ("cfg", "resume")  # they say where one stage starts, and are no settings


def is_training_script(source: Source) -> bool:
    """Tell whether a Python file reaches a call of `YOLO(…).train(…)`, other than in a test."""
    script = read_script(source, Launch())
    return bool(script.stages) and not script.is_test


def load_script(source: Source, launch: Launch) -> Tree:
    """Return the config of the launch's call of `train()`: its keywords, over its `cfg` file."""
    stage = find_stage(source, launch)
    problems = list(stage.problems)
    stages = read_script(source, launch).stages
    if sum(not other.is_fallback for other in stages) > 1:
        message = "the script trains more than once, and the curve is that of its first stage"
        problems.append(uncertain_schedule("", message, minor=True)._replace(span=stage.call))
    keywords = stage.keywords
    document = Document(source, keywords)
    cfg = keywords.find("cfg")
    if cfg is None or cfg.value is None:
        if stage.previous:
            release = choose_release(document, launch, find_traits(source, launch)).release
            keywords = _add_inherited_keywords(stage, release)
            document = Document(source, keywords)
        return Tree(document, keywords, stage.settings, problems=problems)

    traits = find_traits(source, launch)
    path = find_file(cfg.value, document, launch, traits)
    file = _read_cfg_file(path, stage.disk) if path else None
    if file is None:
        return Tree(document, keywords, problems=[*problems, _report_unread_cfg(cfg)])
    root = _merge_keywords(keywords, file, choose_release(document, launch, traits).release)
    return Tree(Document(source, root), root, [*stage.settings, file], problems=problems)


def _read_cfg_file(path: Path, disk: Disk) -> Document | None:
    """Read a file as the trainer will find it. None if the script writes unknown content to it."""
    return disk.find_document(path) if disk.writes_into(path) else read_document(path)


def _add_inherited_keywords(stage: TrainingStage, release: releases.Release) -> Node:
    """Give a stage's keywords, with those that an older release keeps from the stages before."""
    has_cfg = stage.keywords.get("cfg") is not None
    if stage.previous is None or has_cfg or release >= releases.STAGE_FORGETS_ARGUMENTS:
        return stage.keywords
    earlier = _add_inherited_keywords(stage.previous, release)
    inherited = {key: node for key, node in earlier.entries.items() if key not in _NOT_INHERITED}
    if earlier.get("optimizer", "auto") == "auto":
        inherited["warmup_bias_lr"] = Node(0.0, earlier.span)  # auto has overwritten the setting
    return Node(inherited | stage.keywords.value, stage.keywords.span)


def _merge_keywords(keywords: Node, cfg_file: Document, release: releases.Release) -> Node:
    """Lay the keywords of `train()` over the keys of its `cfg` file, as the release does."""
    if release < releases.CFG_KEEPS_KEYWORDS:
        return Node(cfg_file.root.value, keywords.span)
    ignored_keys = {"model", "task"}
    if release < releases.CFG_GIVES_DATA:
        ignored_keys.add("data")
    entries = {key: node for key, node in cfg_file.root.entries.items() if key not in ignored_keys}
    return Node(entries | keywords.value, keywords.span)


def _report_unread_cfg(cfg: Node) -> Problem:
    message = "lrviz cannot read the file that `cfg` names"
    if isinstance(cfg.value, Unfollowed):
        message = cfg.value.explain("`cfg` comes")
    return cannot_simulate("", message, "give lrviz that file itself")._replace(span=cfg.place)
