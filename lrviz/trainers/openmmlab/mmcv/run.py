"""What the train scripts of MMRotate 0.3.4 and MMDetection 2.x do with a config."""

from __future__ import annotations

import re
from dataclasses import replace
from typing import NamedTuple

from lrviz import limits
from lrviz.errors import LrvizError
from lrviz.schedule import Curve, Epochs, Schedule
from lrviz.trainers.common import Ignored, Milestones, Options, Remark, Term, Warmup
from lrviz.trainers.common.keys import as_is
from lrviz.trainers.common.run import check_length, short
from lrviz.trainers.openmmlab.mmcv import surroundings
from lrviz.trainers.openmmlab.mmcv.hooks import Hook, read_hook
from lrviz.trainers.openmmlab.mmcv.length import (
    BATCHES,
    EPOCHS,
    TOTAL,
    gpus_of,
    read_batch,
    read_epoch_length,
    read_runner,
)
from lrviz.trainers.openmmlab.mmcv.policies import Size, curve_of, last_count
from lrviz.trainers.openmmlab.mmcv.vocabulary import LR_CONFIG, MOMENTUM_CONFIG, OPTIMIZER, RUNNER
from lrviz.trainers.openmmlab.optimizers import Optimizer, read_groups, read_optimizer
from lrviz.trainers.openmmlab.run import OpenMMLabRun
from lrviz.trainers.openmmlab.sections import is_set, read_section
from lrviz.words import count, number

RESUME = "resume_from"
_GROUPS, _CONSTRUCTOR = "paramwise_cfg", "constructor"


class Bases(NamedTuple):
    """What the hooks multiply. The optimizer holds these, so a checkpoint restores them."""

    lr: float
    momentum: float | None
    groups: dict[str, float]


class MMCVRun(OpenMMLabRun):
    sections = (LR_CONFIG, MOMENTUM_CONFIG, OPTIMIZER, RUNNER, TOTAL, *BATCHES)
    resume_keys = (RESUME,)

    def read(self) -> None:
        script = surroundings.script_of(self)
        self.version = "1.7" + (f", under {surroundings.SCRIPTS[script]}" if script else "")
        self.keys.options = {BATCHES[1]: "--batch-size", EPOCHS: "--epochs"}
        self.inert: list[Hook] = []  # hooks that wait for an epoch to begin, where none does
        self.exhausted: tuple[Hook, int] | None = None  # a hook, and the count that it dies at
        self.runner = read_runner(self)
        self.needs_samples = self.runner.by_epoch
        self.bases = self._read_optimizer()
        scales = surroundings.asks_for_scaling(self, script)
        batch = read_batch(self) if self.runner.by_epoch or scales else None
        if scales:
            scale = surroundings.read_scale(self, script, batch)
            groups = {name: scale * rate for name, rate in self.bases.groups.items()}
            self.bases = self.bases._replace(lr=scale * self.rate, groups=groups)
        self.length = read_epoch_length(self, batch) if self.runner.by_epoch else None
        self._read_checkpoint()
        self._note_length()
        self._read_hooks()
        self.written = self.bases  # which a checkpoint may replace
        surroundings.find_other_hooks(self)
        surroundings.find_dead_keys(self)
        self.doubt_missing_bases(f"{LR_CONFIG}.warmup")

    def _read_optimizer(self) -> Bases:
        self.optimizer, groups = Optimizer(), {}
        section = self.root.find(OPTIMIZER)
        inner = section.entries.values() if section else ()
        if inner and all(node.find("type") for node in inner):
            message = "there are several optimizers, and lrviz follows only one"
            self.obstacles.append(Remark(OPTIMIZER, message))
        elif (self.partial and not section) or read_section(self, OPTIMIZER):
            self.optimizer = read_optimizer(self, OPTIMIZER, also=(_GROUPS, _CONSTRUCTOR))
            self.surplus += self.optimizer.surplus
            groups = read_groups(self, f"{OPTIMIZER}.{_GROUPS}", f"{OPTIMIZER}.{_CONSTRUCTOR}")
        if not self.partial and not self.root.find("optimizer_config"):
            self.keys.read("optimizer_config", "dict(grad_clip=None)", as_is, needed=False)
        return Bases(self.rate, self.optimizer.momentum, groups)

    def _read_checkpoint(self) -> None:
        if self.resumed_at and not self.runner.by_epoch and not self.history:
            raise LrvizError(
                "--resume-epoch does not apply: this run counts iterations",
                "a resumed run goes on along this config's curve, at the checkpoint's lr",
            )
        if self.history or self.resumed_at is not None or not self.root.get(RESUME):
            return
        named = re.search(r"(?:^|[/\\])epoch_(\d{1,9})\.pth$", str(self.root.get(RESUME)))
        if named and self.runner.by_epoch:
            self.resumed_at = int(named[1])
        else:
            message = "the run goes on from a checkpoint, and this is its curve from the start"
            remedy = "pass --resume-epoch with its number of epochs" * self.runner.by_epoch
            self.doubts.append(Remark(RESUME, message, remedy))

    def first_options(self) -> Options:
        first = super().first_options()
        if not self.root.get(RESUME):
            return first
        return replace(first, set={**first.set, RESUME: None})

    def _note_length(self) -> None:
        by_epoch, key, extent = self.runner
        done = (self.resumed_at or 0) if by_epoch else 0
        if extent is None:
            return
        if extent <= 0:
            self.idle = Remark(key, f"{short(key)} is {extent}", "set it to 1 or more")
        elif extent <= done:
            cause = f"the checkpoint has finished {count(done, 'epoch')} of {extent}"
            remedy = f"raise {short(key)} or, to start afresh from its weights, use load_from"
            self.idle = Remark(RESUME if self.root.get(RESUME) else key, cause, remedy)
        elif not by_epoch:
            self.terms = [Term("", extent, "iterations", "max_iters")]
        elif self.length:
            source = "--epochs" if self.options.epochs else short(key)
            self.terms += [Term("×", extent, "epochs", source), Term("=", extent * self.length, "")]

    def _read_hooks(self) -> None:
        if not self.root.find(LR_CONFIG):
            if self.document.may_inherit(LR_CONFIG):
                self.needs_missing_base(LR_CONFIG)
            else:
                self.keys.read(LR_CONFIG, "a policy, such as dict(policy='fixed')", as_is)
        # The iteration runner changes the default for the rate, and not for momentum.
        self.lr_hook = self._read_hook(LR_CONFIG, by_epoch=self.runner.by_epoch)
        self.momentum_hook = self._read_hook(MOMENTUM_CONFIG, by_epoch=True)
        if is_set(self, MOMENTUM_CONFIG) and self.optimizer.lacks_momentum:
            message = f"{self.optimizer.name} has no momentum for momentum_config to set"
            self.reject(MOMENTUM_CONFIG, message, "set it to None", blocks=False)
        self.recipe = "constant rate"
        if hook := self.lr_hook:
            self.recipe = f"{hook.policy} by {hook.unit}" if hook.policy != "Fixed" else self.recipe
            self.recipe += f", {hook.warmup} warm-up" if hook.warmup else ""
            self._note_rate(hook)

    def _read_hook(self, key: str, *, by_epoch: bool) -> Hook | None:
        hook = read_hook(self, key, by_epoch=by_epoch)
        if hook is None:
            return None
        if hook.warmup_by_epoch and not self.runner.by_epoch:
            message = "IterBasedRunner has no epochs for warmup_by_epoch to count"
            self.reject(hook.key_of("warmup_by_epoch"), message, "give warmup_iters in iterations")
        if hook.by_epoch and not self.runner.by_epoch:
            self.inert.append(hook)
            return None
        planned = self.runner.extent if hook.by_epoch else self.max_iters
        if planned and planned > 0:
            self._check_fit(hook, planned)
        return hook

    @property
    def max_iters(self) -> int | None:
        by_epoch, _, extent = self.runner
        return extent and self.length and extent * self.length if by_epoch else extent

    def _check_fit(self, hook: Hook, planned: int) -> None:
        given, whole = hook.arguments, f"the run's {count(planned, hook.unit)}"
        if hook.policy == "Step":
            steps = given["step"] if isinstance(given["step"], list) else [given["step"]]
            missed = [step for step in steps if step >= planned]
            written = "[{}]" if isinstance(given["step"], list) else "{}"
            facts = (steps, missed, planned, self.runner.key, written, hook.unit)
            self.milestones.append(Milestones(hook.key_of("step"), *facts))
        elif given.get("cyclic_times", 0) > planned:
            self.reject(
                hook.key_of("cyclic_times"), f"cyclic_times is more than {whole}", "lower it"
            )
        elif given.get("total_steps") is not None and given["total_steps"] < planned:
            message = f"total_steps is {number(given['total_steps'])}, less than {whole}"
            self.reject(hook.key_of("total_steps"), message, "delete it: the default is the run")
        elif given.get("pct_start", 0) * (given.get("total_steps") or planned) == 1:
            self.reject(hook.key_of("pct_start"), "pct_start comes to one iteration", "raise it")
        elif (last := last_count(hook, planned)) < planned:
            self._exhaust(hook, int(last))

    def _exhaust(self, hook: Hook, at: int) -> None:
        self.exhausted = self.exhausted or (hook, at)
        self.keys.blocking.append(
            hook.key_of("periods" if "periods" in hook.arguments else "policy")
        )

    def _note_rate(self, hook: Hook) -> None:
        if hook.policy == "OneCycle":
            reason = "under the OneCycle policy"
            dead = Ignored(
                self.rate_key, reason, hook.key_of("policy"), "max_lr sets the rate", True
            )
            self.ignored += [dead] * (self.rate != hook["max_lr"])
            self.rate_key, self.rate = hook.key_of("max_lr"), hook["max_lr"]
            self.bases = self.bases._replace(lr=self.rate / hook["div_factor"], groups={})
        if hook.warmup and not self.is_resumed and (self.length or not hook.warmup_by_epoch):
            self.warmup = Warmup(hook.key_of("warmup_iters"), hook.warmup_length(self.length or 1))

    def build(self) -> Schedule | None:
        size = self._size()
        if size is None or not self._can_follow(size):
            return None
        if self.is_resumed:
            self.bases = self._restored()
        lr, momentum, groups = self.bases
        if self.is_resumed and self.lr_hook and not self.lr_hook.by_epoch:
            unbroken = size._replace(start=0, stop=size.max_iters)
            self.planned = self._curve(self.lr_hook, lr, unbroken)
        return Schedule(
            self._curve(self.lr_hook, lr, size),
            None if momentum is None else self._curve(self.momentum_hook, momentum, size),
            size.epochs,
            self.optimizer.momentum_name,
            {name: self._curve(self.lr_hook, base, size) for name, base in groups.items()},
            self.runner.by_epoch,
        )

    def _curve(self, hook: Hook | None, base: float, size: Size) -> Curve:
        return curve_of(hook, base, size) if hook else Curve.constant(base, size.start, size.stop)

    def _size(self) -> Size | None:
        total, extent = self.max_iters, self.runner.extent
        if not (total and extent):
            return None
        check_length(total)
        start = self.history.start if self.history else None
        if not self.length:
            is_over = (start or 0) >= total
            return None if is_over else Size(Epochs(total), 1, total, start or 0, total)
        if start is None and self.resumed_at:
            first, unbroken = self.checkpoint()
            assert isinstance(first, MMCVRun)
            # The runner rescales the count for other GPUs, and not for another batch on each.
            start = int(unbroken.epochs.start_of(self.resumed_at) * gpus_of(first) / gpus_of(self))
        epochs = Epochs(self.length, (self.resumed_at or 0) * self.length - (start or 0))
        return Size(epochs, extent, total, start or 0, epochs.start_of(extent))

    def _can_follow(self, size: Size) -> bool:
        for hook in (self.lr_hook, self.momentum_hook):
            if hook is None or hook.by_epoch:
                continue
            if (last := last_count(hook, size.max_iters)) < size.stop:
                self._exhaust(hook, int(max(last, size.start)))
            cycles = hook.arguments.get("cyclic_times", 0) * max(1, size.stop // size.max_iters)
            if cycles > limits.CYCLES:
                message = f"the run has more than the limit of {limits.CYCLES:,} cycles"
                self.obstacles.append(Remark(hook.key_of("cyclic_times"), message))
        return not (self.exhausted or self.obstacles)

    def _restored(self) -> Bases:
        """The policy is this config's, and the values that it scales are the checkpoint's."""
        first, hook = self.first_launch, self.lr_hook
        if not isinstance(first, MMCVRun) or first.schedule is None:
            return self.bases
        saved, unbroken = first.bases, first.schedule
        stop = unbroken.epochs.start_of(self.resumed_at or 0) if unbroken.by_epoch else 0
        stop = stop or (self.history and self.history.start) or 0
        last = min(max(stop - 1, unbroken.start), unbroken.stop - 1)
        # With no hook, a value stays where the first launch left it.
        if hook is None:
            groups = {name: curve.at(last) for name, curve in unbroken.groups.items()}
            saved = saved._replace(lr=unbroken.lr.at(last), groups=groups)
        elif hook.policy == "OneCycle":
            saved = self.bases._replace(momentum=saved.momentum)
        if unbroken.momentum and not self.momentum_hook:
            saved = saved._replace(momentum=unbroken.momentum.at(last))
        return saved
