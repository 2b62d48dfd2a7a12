"""The config of a script: the keywords of one call of `train()`, over its `cfg` file."""

from lrviz.config import Document, Node, read_document
from lrviz.source import Source
from lrviz.trainers.common import Launch, Problem, Tree
from lrviz.trainers.common.rules.kinds import cannot_simulate, uncertain_schedule
from lrviz.trainers.ultralytics.code.script import find_stage, read_script
from lrviz.trainers.ultralytics.code.stage import Unfollowed
from lrviz.trainers.ultralytics.code.traits import find_traits
from lrviz.trainers.ultralytics.config import releases
from lrviz.trainers.ultralytics.config.choice import choose
from lrviz.trainers.ultralytics.config.dataset import find_file


def is_training_script(source: Source) -> bool:
    script = read_script(source, Launch())
    return bool(script.stages) and not script.is_test


def load_script(source: Source, launch: Launch) -> Tree:
    stage = find_stage(source, launch)
    problems = list(stage.problems)
    stages = [each for each in read_script(source, launch).stages if not each.is_fallback]
    if len(stages) > 1:
        message = "the script trains more than once, and the curve is that of its first stage"
        problems.append(uncertain_schedule("", message, minor=True)._replace(span=stage.call))
    own = stage.keywords
    document = Document(source, own)
    cfg = own.find("cfg")
    if cfg is None or cfg.value is None:
        return Tree(document, own, stage.settings, problems=problems)

    traits = find_traits(source, launch)
    path = find_file(cfg.value, document, launch, traits)
    file = None
    if path and stage.disk.writes_into(path):
        file = stage.disk.find_document(path)
    elif path:
        file = read_document(path)
    if file is None:
        return Tree(document, own, problems=[*problems, _report_unread_cfg(cfg)])
    release = choose(document, launch, traits).release
    lost = {"model", "task"} if release >= releases.CFG_GIVES_DATA else {"model", "task", "data"}
    merged = {key: node for key, node in file.root.entries.items() if key not in lost} | own.value
    root = Node(merged if release >= releases.CFG_KEEPS_KEYWORDS else file.root.value, own.span)
    return Tree(Document(source, root), root, [*stage.settings, file], problems=problems)


def _report_unread_cfg(cfg: Node) -> Problem:
    message = "lrviz cannot read the file that `cfg` names"
    if isinstance(cfg.value, Unfollowed):
        message = cfg.value.explain("`cfg` comes")
    return cannot_simulate("", message, "give lrviz that file itself")._replace(span=cfg.place)
