"""A Python script that calls `YOLO(…).train(…)`: its keywords are the config."""

import re
from collections.abc import Iterator, Mapping
from typing import Any

from lrviz.config import Document, Node, read_document
from lrviz.config.python.arguments import Invocation
from lrviz.config.python.scripts import calls_in
from lrviz.errors import LrvizError
from lrviz.source import Source, Span
from lrviz.trainers.common import Launch, Problem, Tree
from lrviz.trainers.common.rules.kinds import cannot_simulate, uncertain_schedule
from lrviz.trainers.ultralytics.code.traits import ScriptFlags, find_traits
from lrviz.trainers.ultralytics.config import releases
from lrviz.trainers.ultralytics.config.choice import choose
from lrviz.trainers.ultralytics.config.dataset import find_file
from lrviz.words import count

# What a callback or a line before train() would write to, in order to change the schedule.
_MEDDLES = re.compile(
    r"(?m)^[^#\n]*?(\.overrides\.update|(\.overrides\[.*\]|\.lf|\.scheduler|\[.lr.\]) *[*/]?=(?!=))"
)


def _trainings(source: Source, flags: Mapping[str, Any] | None = None) -> list[Invocation]:
    """The calls of `train` that are the trainer's, those that are certain to be made first."""
    calls = [call for call in calls_in(source, flags) if call.name == "train" and _is_ours(call)]
    return sorted(calls, key=lambda call: (bool(call.doubt), "resume" in call.named))


def is_training_script(source: Source) -> bool:
    return bool(_trainings(source))


def is_library(source: Source) -> bool:
    """Tell whether a file is a test or a part of the package, which nobody starts as a script."""
    is_named_so = re.search(r"(^|/)test_[^/]*$|ultralytics/(engine|utils|models)/", source.name)
    return bool(is_named_so) and "__main__" not in source.text


def _is_ours(call: Invocation) -> bool:
    """A torch module has a `train` too, which takes none of these."""
    if call.origin.name.endswith("Trainer"):
        return call.origin.name.startswith("ultralytics.") and "overrides" in call.origin.named
    return bool(call.unread or call.named.keys() & {"data", "cfg", "epochs", "resume"})


def load_script(source: Source, launch: Launch) -> Tree:
    typed = launch.record(ScriptFlags)
    calls = _trainings(source, typed.values if typed else None)
    if not calls:
        raise LrvizError(f"lrviz finds no call of YOLO(…).train(…) in {source.name}")
    call, maker = calls[0], calls[0].origin
    problems = list(_reservations(call, calls))
    if maker.name.endswith("Trainer"):
        overrides = maker.named["overrides"]
        if not isinstance(overrides.value, dict):
            problems.append(_unread(overrides, "its overrides are not known"))
        return Tree(Document(source, overrides), overrides, problems=problems)
    own = {key: node for key, node in call.named.items() if key != "trainer"}
    if call.on and (model := maker.named.get("model") or next(iter(maker.args), None)):
        own = {"model": model, **own}
    document = Document(source, Node(own, call.span))
    cfg = own.get("cfg")
    if cfg is None or cfg.value is None:
        return Tree(document, document.root, problems=problems)
    traits = find_traits(source, launch)
    path = find_file(cfg.value, document, launch, traits)
    if path is None:
        return Tree(document, document.root, problems=[_unread(cfg, "its cfg is not there")])
    file, release = read_document(path), choose(document, launch, traits).release
    lost = {"model", "task"} if release >= releases.CFG_GIVES_DATA else {"model", "task", "data"}
    merged = {key: node for key, node in file.root.entries.items() if key not in lost} | own
    root = Node(merged if release >= releases.CFG_KEEPS_KEYWORDS else file.root.value, call.span)
    return Tree(Document(source, root), root, [file], problems=problems)


def _reservations(call: Invocation, calls: list[Invocation]) -> Iterator[Problem]:
    if call.unread:
        yield _unread(Node(None, call.span), call.unread)
    if len(calls) > 1:
        message = f"the script has {count(len(calls), 'call')} of train(), and this is only one"
        yield uncertain_schedule("", message)._replace(span=call.span)
    if trainer := call.named.get("trainer") or next(iter(call.args), None):
        message = "the script brings its own trainer, which may change the schedule"
        yield uncertain_schedule("", message)._replace(span=trainer.place)
    elif found := _MEDDLES.search(call.span.source.text):
        message = "the script changes the trainer's settings outside the call of train()"
        yield uncertain_schedule("", message)._replace(span=Span(call.span.source, *found.span(1)))


def _unread(node: Node, reason: str) -> Problem:
    message = f"the arguments of train() cannot all be known without running the script: {reason}"
    remedy = "if they come from a YAML file, give lrviz that file"
    return cannot_simulate("", message, remedy)._replace(span=node.place)
