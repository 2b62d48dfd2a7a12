"""What the family's training scripts do with a config."""

from __future__ import annotations

import math
import re
from dataclasses import replace
from typing import Any

from lrviz.config import Node, as_section, with_overrides
from lrviz.errors import LrvizError
from lrviz.limits import ITERATIONS
from lrviz.schedule import Curve, Epochs, Phase, Schedule
from lrviz.trainers.common import Milestones, Options, Remark, Run, Term, Warmup
from lrviz.trainers.common.keys import Fault, Flaw, as_number
from lrviz.trainers.dota import checkouts, unused, vocabulary
from lrviz.trainers.dota.recipe import Recipe
from lrviz.trainers.dota.vocabulary import ALTERNATE, SECTION, SNIPER, TOP_LEVEL, key
from lrviz.words import count

_AT_UPDATE = "at the first update"
_SAMPLES_HELP = (
    "pass --samples N, the training images before flipping; the trainer prints "
    "'filtered … roidb entries: a -> b', and N is b, halved if FLIP is on"
)


class DotaRun(Run):
    resume_keys = (key("begin_epoch"), key("RESUME"))

    def load(self) -> Node:
        root = self.document.root
        if vocabulary.is_bare(root):
            root = as_section(SECTION, root, self.options.set, TOP_LEVEL)
        else:
            root = with_overrides(root, self.options.set)
        if root.entries.keys().isdisjoint(("symbol", "MXNET_VERSION", "network", "dataset")):
            self.partial = "this excerpt does not have"
        return root

    def read(self) -> None:
        self.script = vocabulary.script_of(self.root, bool(self.partial))
        self.code = checkouts.code_for(self.document.source.path)
        self.version = f"Deformable-ConvNets family, {self.script.title}"
        self.recipe = "step decay"
        self.samples_help = _SAMPLES_HELP
        self.recipes: list[Recipe] = []
        self.images = self.devices = self.length = 0  # while unknown
        self.flips = self.warmup_is_text = False
        self.swallowed: list[Fault] = []  # would crash one device, and do not stop several
        if self.script is SNIPER:
            message = "this is a SNIPER config: its linear warm-up and its chips are not simulated"
            self.obstacles.append(Remark(key("warmup"), message))
            return
        self.keys.options = {key("end_epoch"): "--epochs"}
        unused.find_strangers(self)
        self._read_warmup()
        self._read_optimizer()
        batch = self._read_alternate() if self.script is ALTERNATE else self._read_single()
        self._read_length(batch)
        self._note_milestones()
        if self.devices > 1:
            faults = self.keys.faults
            self.swallowed = [fault for fault in faults if fault.when == _AT_UPDATE]
            self.keys.faults = [fault for fault in faults if fault.when != _AT_UPDATE]
        unused.find_ignored(self)
        checkouts.find_doubts(self)

    def _default(self, value: Any) -> Any:
        """The trainer's default, which in an excerpt would be a guess."""
        return None if self.partial else value

    def _read_warmup(self) -> None:
        if not self.keys.switch(key("warmup"), False):
            return
        written = self.root.get(key("warmup_step"))
        # Python 2 orders every number below any text or list, and above None.
        self.warmup_is_text = isinstance(written, str | list | dict)
        if self.warmup_is_text:
            iterations = ITERATIONS
        else:
            steps = 0 if written is None else self.keys.number(key("warmup_step"))
            iterations = math.ceil(steps) - 1 if steps > 1 else 0
        if iterations:
            rate = self.keys.number(key("warmup_lr"), 0, when=_AT_UPDATE)
            self.warmup = Warmup(
                key("warmup_step"), iterations, key("warmup_lr"), rate, key("warmup")
            )

    def _read_optimizer(self) -> None:
        keys = self.keys
        empty = self.root.get(key("momentum"), 0.9) is None
        self.momentum = 0 if empty else keys.number(key("momentum"), 0.9, accepts_text=True)
        self.highest_momentum = key("momentum"), self.momentum
        keys.number(key("wd"), 0.0005, needed=False, when=_AT_UPDATE)
        self.factor = 0.1 if self.script.fixed_factor else keys.number(key("lr_factor"), 0.1)
        if self.factor > 1:
            remedy = (
                f"it multiplies the rate: to divide by {self.factor:g}, write {1 / self.factor:.3g}"
            )
            self.reject(key("lr_factor"), "lr_factor is above 1", remedy)
        elif self.factor < -1:
            self.obstacles.append(Remark(key("lr_factor"), "the rate grows without bound"))

    def _read_single(self) -> int | None:
        """Reads the one recipe of an ordinary run, and gives its images per device."""
        keys, options = self.keys, self.options
        self.rate_key, self.rate = key("lr"), keys.number(key("lr"), self._default(0))
        self.resumes = options.resume_epoch is not None or keys.switch(key("RESUME"), False)
        begin = options.resume_epoch
        begin = keys.integer(key("begin_epoch"), 0) if begin is None else begin
        end = options.epochs or keys.integer(key("end_epoch"), self._default(0))
        steps = self._read_milestones(key("lr_step"))
        self.resumed_at = begin if self.resumes and begin and begin > 0 else None
        if begin is not None and steps is not None:
            self.recipes = [Recipe("", self.rate, steps, self.factor, begin, end or 0)]
        if begin is not None and end is not None and end <= begin:
            state = (
                f"is {end}" if options.epochs or self.root.find(key("end_epoch")) else "is missing"
            )
            cause = f"end_epoch {state} and the run begins at epoch {begin}"
            self.idle = Remark(key("end_epoch"), cause, "set end_epoch above that")
        if begin is not None and begin < 0:
            self.obstacles.append(Remark(key("begin_epoch"), "begin_epoch is negative", "write 0"))
        default = 1 if self.partial else self.script.default_batch
        self.batch_images = keys.integer(
            key("BATCH_IMAGES"), default, needed=not self.script.single_image
        )
        return 1 if self.script.single_image else self.batch_images

    def _read_alternate(self) -> int | None:
        keys, self.resumes, self.batch_images = self.keys, False, None
        if self.options.epochs or self.options.resume_epoch:
            raise LrvizError("alternate training takes neither --epochs nor --resume-epoch")
        for stage in vocabulary.ALTERNATE_STAGES:
            prefix = key(f"ALTERNATE.{stage}_")
            lr, end = keys.number(f"{prefix}lr"), keys.integer(f"{prefix}epoch") or 0
            steps = self._read_milestones(f"{prefix}lr_step") or []
            if stage.startswith("rpn") and "." in str(self.root.get(f"{prefix}lr_step")):
                message = "the milestones of an RPN stage are not whole numbers"
                self.reject(f"{prefix}lr_step", message, "round them", blocks=False)
            self.recipes.append(Recipe(f"{stage}_", lr, steps, self.factor, 0, max(0, end)))
        self.rate_key, self.rate = key("ALTERNATE.rpn1_lr"), self.recipes[0].lr
        rpn, rcnn = (keys.integer(key(f"ALTERNATE.{n}_BATCH_IMAGES")) for n in ("RPN", "RCNN"))
        if rpn != rcnn or not self.recipes[0].end:
            message = "the stages of alternate training have epochs of different lengths, or none"
            remedy = "plot one stage's lr, lr_step and end_epoch as an excerpt"
            self.obstacles.append(Remark(key("ALTERNATE"), message, remedy))
        return rpn

    def _read_milestones(self, steps_key: str) -> list[float] | None:
        expected = "text such as '45,52'"
        node = self.root.find(steps_key)
        absent = node is None
        needed = not absent or bool(self.partial)
        text = self.keys.read(
            steps_key, expected, lambda _: _as_milestones(_typed(node)), needed=needed
        )
        if text is None:
            return [] if absent else None
        return [float(part) for part in text.split(",")]

    def _read_devices(self) -> tuple[int, str]:
        options = self.options
        per_device = options.batch_size if self.script.single_image else None
        if per_device and options.gpus not in (None, per_device):
            raise LrvizError(
                f"this trainer takes one image a device, so --batch-size {per_device} "
                f"and --gpus {options.gpus} cannot both hold",
                "pass one of them",
            )
        if given := options.gpus or per_device:
            return given, "--gpus" if options.gpus else "--batch-size"
        if self.partial and self.root.find("gpus") is None:
            return 1, "the default"
        ids = self.keys.read("gpus", "text such as '0,1'", _as_devices)
        return (ids.count(",") + 1 if ids else 0), "gpus"

    def _read_length(self, per_device: int | None) -> None:
        samples = self.options.samples
        self.devices, source = self._read_devices()
        # An excerpt's FLIP may lie outside it; a whole config without one gets the default.
        flips = self.flips = self.keys.switch(key("FLIP"), not self.partial)
        if per_device is not None and per_device < 1:
            self.reject(key("BATCH_IMAGES"), f"BATCH_IMAGES is {per_device}", "write 1")
            return
        if not (samples and self.devices and per_device and self.recipes):
            return
        batch = self.devices * (self.options.batch_per_gpu(self.devices) or per_device)
        self.images = samples * 2 if flips else samples
        self.length = self.images // batch
        if not self.length:
            message = f"a batch takes {batch} images and there are only {self.images}"
            self.reject("gpus", message, "use fewer devices")
        epochs = sum(recipe.end - recipe.begin for recipe in self.recipes)
        flip_source = "FLIP" if self.root.find(key("FLIP")) else "FLIP, on by default"
        devices = f"{count(batch // self.devices, 'image')} × {count(self.devices, 'device')}"
        self.terms = [
            Term("", samples, "samples", "--samples"),
            *([Term("×", 2, "flipped", flip_source)] if flips else []),
            Term("÷", batch, "per batch", f"{devices} ({source})"),
            Term("=", self.length, "iterations", "rounded down" if self.images % batch else ""),
            Term("×", epochs, "epochs", self._epochs_source()),
            Term("=", self.length * epochs, ""),
        ]

    def _epochs_source(self) -> str:
        if self.script is ALTERNATE:
            return "the four stages together"
        recipe = self.recipes[0]
        end = "--epochs" if self.options.epochs else "end_epoch"
        begin = "--resume-epoch" if self.options.resume_epoch else "begin_epoch"
        return f"{end} {recipe.end} - {begin} {recipe.begin}" if recipe.begin else end

    def steps_key(self, recipe: Recipe) -> str:
        return key(f"ALTERNATE.{recipe.prefix}lr_step" if recipe.prefix else "lr_step")

    def decays(self, recipe: Recipe) -> list[int]:
        return recipe.decay_iterations(self.images, self.devices) if self.length else []

    def _note_milestones(self) -> None:
        for recipe in filter(lambda recipe: recipe.end, self.recipes):
            missed = [epoch for epoch in recipe.ahead if epoch >= recipe.end]
            # A resume past the last decay needs one milestone beyond the end, or it crashes.
            if recipe.begin and missed == recipe.ahead == recipe.milestones[1:][-1:]:
                missed = []
            steps_key, end_key = self.steps_key(recipe), key("end_epoch")
            self.milestones.append(
                Milestones(steps_key, recipe.milestones, missed, recipe.end, end_key, "'{}'")
            )

    def first_options(self) -> Options:
        options = super().first_options()
        fresh = {key("begin_epoch"): 0, key("RESUME"): False}
        return replace(options, set={**options.set, **fresh})

    def build(self) -> Schedule | None:
        start = stop = self.recipes[0].begin * self.length
        warmup, warmup_lr = (
            (int(self.warmup.iterations), self.warmup.rate) if self.warmup else (0, 0)
        )
        phases: list[Phase] = []
        for recipe in self.recipes:
            length = (recipe.end - recipe.begin) * self.length
            decays = sorted(self.decays(recipe))
            phases += recipe.curve(stop, length, decays, warmup, warmup_lr).phases
            stop += length
        momentum = Curve.constant(max(0, self.momentum), start, stop, "momentum")
        return Schedule(Curve(tuple(phases)), momentum, Epochs(self.length))


def _typed(node: Node | None) -> Any:
    """The value, but with the digits that were typed where YAML reads 045 as 37 or 4:6 as 246."""
    if node and isinstance(node.value, list):
        return [_typed(item) for item in node.value]
    is_misread = (
        node and isinstance(node.value, int) and re.fullmatch(r"0\d+|[\d:]+:\d+", node.span.text)
    )
    return node and ([node.span.text] if is_misread else node.plain())


def _as_milestones(value: Any) -> tuple[Any, Flaw | None]:
    """The text that the script splits at commas: as written, or as plainly meant."""
    is_text = isinstance(value, str) and value.isascii()
    if is_text and all(as_number(part) is not None for part in value.split(",")):
        return value, None
    parts = _items(value)
    plain = parts and all(as_number(part) is not None for part in parts)
    return ",".join(parts) if plain else None, Flaw.TYPE


def _as_devices(value: Any) -> tuple[Any, Flaw | None]:
    if isinstance(value, str) and re.fullmatch(r" *[-+]?\d+ *(, *[-+]?\d+ *)*", value):
        return value, None
    parts = _items(value)
    # `gpus: 4` could be the fifth device or four of them.
    ambiguous = isinstance(value, int) and value > 1
    plain = parts and all(map(str.isdigit, parts)) and not ambiguous
    return ",".join(parts) if plain else None, Flaw.TYPE


def _items(value: Any) -> list[str]:
    if isinstance(value, list):
        return [part for item in value for part in _items(item)]
    return [part for part in re.split(r"[,;\s]+", str(value).strip("[]()")) if part]
