"""torch.optim.lr_scheduler, from torch 1.4 on, and SequentialLR from 1.13 on.

A script's subclass shares its attributes with these classes, so lrviz's own have unusual names.
"""

import math
from typing import Any

from lrviz.workspace.tracing.stand_ins.primitives import error, unknown

_BY_VERSION = "what the installed torch does with this last_epoch"


def _for_each_group(optimizer: Any, setting: Any) -> Any:
    # Give one value per parameter group, from a setting that is a list or a single value.
    is_list = isinstance(setting, (list, tuple))
    return setting if is_list else [setting] * len(optimizer.param_groups)


class _Track:
    """A scheduler's notes on one group: its rate at the start, and the last one that it set.

    They are attributes, since the reader follows no list from round to round.
    """

    def __init__(self, group: Any):
        self.group = group
        self.first_lr = group["lr"]
        self.last_lr = group["lr"]


class LRScheduler:
    optimizer: Any
    _has_edits = False

    def __init__(self, optimizer: Any, last_epoch: Any = -1, verbose: Any = False):
        # Note each group's initial rate and take the first step, as torch does.
        self._attach_to(optimizer)
        for group in optimizer.param_groups:
            if last_epoch == -1:
                group.setdefault("initial_lr", group["lr"])
            else:
                group.set_by = 0
        self.base_lrs = [group["initial_lr"] for group in optimizer.param_groups]
        self.last_epoch = last_epoch
        self._step_count: Any = 0
        self._is_initial = True
        self.step()
        self._is_initial = False

    def _attach_to(self, optimizer: Any) -> None:
        # Take a serial number from the optimizer, and mark its groups' rates as set by it.
        self.optimizer = optimizer
        optimizer.schedulers_made += 1
        self._serial = optimizer.schedulers_made
        self._tracks = [_Track(group) for group in optimizer.param_groups]
        self._has_edits = False
        for group in optimizer.param_groups:
            group.set_by = self._serial

    def _note_edit(self) -> None:
        """Note that the script has set an attribute. The reader calls this itself."""
        self._has_edits = True

    def step(self, epoch: Any = None) -> None:
        # Go one step on, or jump to `epoch` if it is given, and set the groups' rates.
        self._step_count += 1
        if epoch is None:
            self.last_epoch += 1
            self._take_step()
        else:
            self.last_epoch = epoch
            self._write_rates(self._get_closed_form_lr())

    def _take_step(self) -> None:
        # Set the groups' rates for the step that `last_epoch` has just reached.
        self._write_rates(self.get_lr())

    def _write_rates(self, rates: Any) -> None:
        # Give each parameter group its rate, and remember that as the last one.
        for track, rate in zip(self._tracks, rates, strict=False):
            track.group["lr"] = rate
            track.last_lr = rate

    def _rates_as_part(self, epoch: Any) -> Any:
        """Give the groups' rates after `epoch` steps as a part of a SequentialLR.

        They are unknown if a subclass has its own `step` or closed form.
        """
        kind = self.__class__
        has_own_formula = kind._get_closed_form_lr is not LRScheduler._get_closed_form_lr
        if has_own_formula or kind.step is not LRScheduler.step:
            return [unknown("this part of a SequentialLR") for _ in self._tracks]
        self.last_epoch = epoch
        self._step_count = unknown("the count of steps inside a SequentialLR")
        return self.get_lr()

    def _if_versions_agree(self, rate: Any) -> Any:
        """Give `rate`, or an unknown value where it would depend on the version of torch.

        To find its first step, an older torch asks for epoch 0, and a newer one for a flag.
        """
        return rate if self._is_initial == (self.last_epoch == 0) else unknown(_BY_VERSION)

    def get_lr(self) -> Any:
        return unknown("a scheduler without get_lr()")

    def _get_closed_form_lr(self) -> Any:
        # Give the groups' rates at `last_epoch`, for a call of `step(epoch)`.
        return self.get_lr()

    @property
    def _last_lr(self) -> Any:
        return [track.last_lr for track in self._tracks]

    @_last_lr.setter
    def _last_lr(self, rates: Any) -> None:
        for track, rate in zip(self._tracks, rates, strict=False):
            track.last_lr = rate

    def get_last_lr(self) -> Any:
        return self._last_lr

    def state_dict(self) -> Any:
        return unknown("the state of the scheduler")


_LRScheduler = LRScheduler


class LambdaLR(LRScheduler):
    def __init__(self, optimizer: Any, lr_lambda: Any, last_epoch: int = -1, verbose: Any = False):
        self.lr_lambdas = _for_each_group(optimizer, lr_lambda)
        super().__init__(optimizer, last_epoch)

    def get_lr(self) -> Any:
        pairs = zip(self.base_lrs, self.lr_lambdas, strict=False)
        return [base_lr * factor(self.last_epoch) for base_lr, factor in pairs]


class MultiplicativeLR(LRScheduler):
    def __init__(self, optimizer: Any, lr_lambda: Any, last_epoch: int = -1, verbose: Any = False):
        self.lr_lambdas = _for_each_group(optimizer, lr_lambda)
        super().__init__(optimizer, last_epoch)

    def get_lr(self) -> Any:
        # Give each group's current rate times its factor. The first step changes nothing.
        rates = [group["lr"] for group in self.optimizer.param_groups]
        if not self._is_initial:
            pairs = zip(rates, self.lr_lambdas, strict=False)
            rates = [rate * factor(self.last_epoch) for rate, factor in pairs]
        return [self._if_versions_agree(rate) for rate in rates]


class _Chainable(LRScheduler):
    """A scheduler whose step() scales the rate that it finds in the optimizer.

    The rate is then a formula of the step, unless other code sets it too.
    """

    def _next_rate(self, lr: Any, base_lr: Any) -> Any:
        """Give what one step makes of a rate."""

    def _closed_rate(self, base_lr: Any, epoch: Any) -> Any:
        """Give the rate that step(epoch) sets."""

    def _stepped_rate(self, first_lr: Any, steps: Any) -> Any:
        """Give the rate after a number of steps."""
        return self._closed_rate(first_lr, steps)

    def _fits_formula(self) -> Any:
        """Tell whether `_stepped_rate` holds for the scheduler's arguments."""
        return True

    def _is_stock(self) -> Any:
        # Tell whether the formula holds: `get_lr` is torch's, and no attribute was changed.
        has_stock_step = self.__class__.get_lr is _Chainable.get_lr
        return has_stock_step and not self._has_edits and self._fits_formula()

    def _take_step(self) -> None:
        # Set each group's next rate: by the formula if that holds, or else from its last. Writing
        # to `settings` keeps the mark that this scheduler has set the rate.
        if self.__class__.get_lr is not _Chainable.get_lr:
            self._write_rates(self.get_lr())
            return
        for track, base_lr in zip(self._tracks, self.base_lrs, strict=False):
            group = track.group
            if group.set_by != self._serial:
                group["lr"] = self._next_rate(group["lr"], base_lr)
            elif self._is_stock():
                group.settings["lr"] = self._stepped_rate(track.first_lr, self.last_epoch)
            else:
                group.settings["lr"] = self._next_rate(group["lr"], base_lr)
            track.last_lr = group["lr"]

    def _rates_as_part(self, epoch: Any) -> Any:
        # Give the groups' rates after `epoch` steps as a part of a SequentialLR. They are unknown
        # if a subclass or an edit has changed how the scheduler steps.
        kind = self.__class__
        has_own_formula = kind._get_closed_form_lr is not _Chainable._get_closed_form_lr
        if has_own_formula or kind.step is not LRScheduler.step or not self._is_stock():
            return [unknown("this part of a SequentialLR") for _ in self._tracks]
        return [self._stepped_rate(base_lr, epoch) for base_lr in self.base_lrs]

    def get_lr(self) -> Any:
        pairs = zip(self.optimizer.param_groups, self.base_lrs, strict=False)
        return [self._next_rate(group["lr"], base_lr) for group, base_lr in pairs]

    def _get_closed_form_lr(self) -> Any:
        return [self._closed_rate(base_lr, self.last_epoch) for base_lr in self.base_lrs]


class StepLR(_Chainable):
    def __init__(
        self,
        optimizer: Any,
        step_size: int,
        gamma: float = 0.1,
        last_epoch: int = -1,
        verbose: Any = False,
    ):
        self.step_size = step_size
        self.gamma = gamma
        super().__init__(optimizer, last_epoch)

    def _next_rate(self, lr: Any, base_lr: Any) -> Any:
        # Give the rate after this step: `lr` times gamma at every `step_size`-th epoch.
        return lr if self.last_epoch == 0 or self.last_epoch % self.step_size else lr * self.gamma

    def _closed_rate(self, base_lr: Any, epoch: Any) -> Any:
        return base_lr * self.gamma ** (epoch // self.step_size)

    def _fits_formula(self) -> Any:
        return _is_count(self.step_size)


def _is_count(number: Any) -> Any:
    # Give 1 if a number is whole and positive, and else 0. A product needs no branch.
    return (number > 0) * (number % 1 == 0)


class _Milestones:
    """The Counter in which MultiStepLR keeps them."""

    def __init__(self, epochs: Any):
        self.epochs = list(epochs)

    def __getitem__(self, epoch: Any) -> Any:
        # Count how often an epoch is listed as a milestone.
        return sum([epoch == each for each in self.epochs])

    def __contains__(self, epoch: Any) -> Any:
        return self[epoch] > 0

    def elements(self) -> Any:
        return list(self.epochs)


class MultiStepLR(_Chainable):
    def __init__(
        self,
        optimizer: Any,
        milestones: Any,
        gamma: float = 0.1,
        last_epoch: int = -1,
        verbose: Any = False,
    ):
        self.milestones = _Milestones(milestones)
        self.gamma = gamma
        super().__init__(optimizer, last_epoch)

    def _next_rate(self, lr: Any, base_lr: Any) -> Any:
        # Give the rate after this step: `lr` times gamma for each milestone at this epoch.
        if self.last_epoch not in self.milestones:
            return lr
        return lr * self.gamma ** self.milestones[self.last_epoch]

    def _closed_rate(self, base_lr: Any, epoch: Any) -> Any:
        # Give the rate that step(epoch) sets: one factor gamma for each milestone reached.
        return base_lr * self.gamma ** sum([epoch >= each for each in self.milestones.elements()])

    def _stepped_rate(self, first_lr: Any, steps: Any) -> Any:
        # Give the rate after `steps` plain calls of step(), starting from `first_lr`.
        # step() decays when its count equals a milestone, so it passes over one such as 2.5.
        reached = [(steps >= each) * (each % 1 == 0) for each in self.milestones.elements()]
        return first_lr * self.gamma ** sum(reached)

    def _fits_formula(self) -> Any:
        # Tell whether no milestone is negative, since step() would never reach that.
        return sum([each < 0 for each in self.milestones.elements()]) == 0


class ExponentialLR(_Chainable):
    def __init__(self, optimizer: Any, gamma: float, last_epoch: int = -1, verbose: Any = False):
        self.gamma = gamma
        super().__init__(optimizer, last_epoch)

    def _next_rate(self, lr: Any, base_lr: Any) -> Any:
        # Give the rate after this step: `lr` times gamma, but for the very first step.
        return self._if_versions_agree(lr if self._is_initial else lr * self.gamma)

    def _closed_rate(self, base_lr: Any, epoch: Any) -> Any:
        return base_lr * self.gamma**epoch


class ConstantLR(_Chainable):
    def __init__(
        self,
        optimizer: Any,
        factor: float = 1 / 3,
        total_iters: int = 5,
        last_epoch: int = -1,
        verbose: Any = False,
    ):
        self.factor = factor
        self.total_iters = total_iters
        super().__init__(optimizer, last_epoch)

    def _next_rate(self, lr: Any, base_lr: Any) -> Any:
        # Give the rate after this step: scale `lr` at first, and undo that at `total_iters`.
        if self.last_epoch == 0:
            return lr * self.factor
        return lr / self.factor if self.last_epoch == self.total_iters else lr

    def _closed_rate(self, base_lr: Any, epoch: Any) -> Any:
        return base_lr * self.factor if epoch < self.total_iters else base_lr

    def _fits_formula(self) -> Any:
        # Tell whether `total_iters` is a positive whole number, and the factor positive.
        return _is_count(self.total_iters) * (self.factor > 0)


class LinearLR(_Chainable):
    def __init__(
        self,
        optimizer: Any,
        start_factor: float = 1 / 3,
        end_factor: float = 1.0,
        total_iters: int = 5,
        last_epoch: int = -1,
        verbose: Any = False,
    ):
        self.start_factor = start_factor
        self.end_factor = end_factor
        self.total_iters = total_iters
        super().__init__(optimizer, last_epoch)

    def _next_rate(self, lr: Any, base_lr: Any) -> Any:
        # Give the rate after this step: `lr` grows as the line does, up to `total_iters`.
        epoch = self.last_epoch
        if epoch == 0:
            return lr * self.start_factor
        if epoch > self.total_iters:
            return lr
        growth = self._closed_rate(1, epoch) / self._closed_rate(1, epoch - 1)
        return self._if_versions_agree(lr * growth)

    def _closed_rate(self, base_lr: Any, epoch: Any) -> Any:
        # Give `base_lr` times a factor that moves in a line until `total_iters`.
        rise = (self.end_factor - self.start_factor) * min(self.total_iters, epoch)
        return base_lr * (self.start_factor + rise / self.total_iters)

    def _fits_formula(self) -> Any:
        return _is_count(self.total_iters)


class PolynomialLR(_Chainable):
    def __init__(
        self,
        optimizer: Any,
        total_iters: int = 5,
        power: float = 1.0,
        last_epoch: int = -1,
        verbose: Any = False,
    ):
        self.total_iters = total_iters
        self.power = power
        super().__init__(optimizer, last_epoch)

    def _next_rate(self, lr: Any, base_lr: Any) -> Any:
        # Give the rate after this step: `lr` falls as the polynomial does.
        epoch = self.last_epoch
        if self._is_initial or epoch > self.total_iters:
            return self._if_versions_agree(lr)
        decay = self._closed_rate(1, epoch) / self._closed_rate(1, epoch - 1)
        return self._if_versions_agree(lr * decay)

    def _closed_rate(self, base_lr: Any, epoch: Any) -> Any:
        return base_lr * (1.0 - min(self.total_iters, epoch) / self.total_iters) ** self.power

    def _fits_formula(self) -> Any:
        return _is_count(self.total_iters)


def _anneal_by_cosine(first: Any, last: Any, done: Any) -> Any:
    # Go from `first` to `last` along half a cosine, as `done` goes from 0 to 1.
    return last + (first - last) / 2.0 * (math.cos(math.pi * done) + 1)


class CosineAnnealingLR(_Chainable):
    def __init__(
        self,
        optimizer: Any,
        T_max: int,
        eta_min: float = 0,
        last_epoch: int = -1,
        verbose: Any = False,
    ):
        self.T_max = T_max
        self.eta_min = eta_min
        super().__init__(optimizer, last_epoch)
        for track in self._tracks:
            # Past T_max it rises to the initial rate, wherever it has started.
            if track.first_lr != track.group["initial_lr"]:
                track.group.set_by = 0

    def _next_rate(self, lr: Any, base_lr: Any) -> Any:
        # Give the rate after this step from the current `lr`, by torch's recursive formula.
        if self._is_initial:
            return self._if_versions_agree(lr)
        epoch = self.last_epoch
        share = _anneal_by_cosine(1, 0, epoch / self.T_max)
        if (epoch - 1 - self.T_max) % (2 * self.T_max) == 0:
            # At the bottom of the cosine there is nothing left to scale.
            return lr + (base_lr - self.eta_min) * share
        before = _anneal_by_cosine(1, 0, (epoch - 1) / self.T_max)
        return self._if_versions_agree(self.eta_min + (lr - self.eta_min) * share / before)

    def _closed_rate(self, base_lr: Any, epoch: Any) -> Any:
        return _anneal_by_cosine(base_lr, self.eta_min, epoch / self.T_max)


class CosineAnnealingWarmRestarts(LRScheduler):
    def __init__(
        self,
        optimizer: Any,
        T_0: int,
        T_mult: int = 1,
        eta_min: float = 0,
        last_epoch: int = -1,
        verbose: Any = False,
    ):
        self.T_0 = T_0
        self.T_mult = T_mult
        self.eta_min = eta_min
        self._time: Any = -1 if last_epoch == -1 else unknown("restarts from a later epoch")
        super().__init__(optimizer, last_epoch)

    def step(self, epoch: Any = None) -> None:
        # Go one step on, or jump to `epoch`, which may be a fraction, and set the rates.
        if epoch is not None:
            self._move_to(epoch, is_counted=False)
        elif self._has_edits:
            self._move_to(unknown("a scheduler whose attributes were set"), is_counted=True)
        else:
            self._move_to(self._time + 1, is_counted=True)
        self._write_rates(self.get_lr())

    def _move_to(self, time: Any, *, is_counted: bool) -> None:
        # Set the length `T_i` of the cycle at `time`, and the position `T_cur` inside it.
        # `is_counted` says that plain steps have led there, and not `step(epoch)`. torch counts
        # those exactly, but takes a rounded logarithm for a given epoch.
        self._time = time
        self.last_epoch = math.floor(time)
        if self.T_mult == 1:
            self.T_i = self.T_0
            self.T_cur = time % self.T_0
            return
        growth = time / self.T_0 * (self.T_mult - 1) + 1
        if is_counted:
            # The small term keeps the first step of a cycle from being rounded into the last.
            cycle = int(math.log(growth) / math.log(self.T_mult) + 1e-12)
        else:
            cycle = int(math.log(growth, self.T_mult))
        self.T_i = self.T_0 * self.T_mult**cycle
        self.T_cur = time - (self.T_i - self.T_0) / (self.T_mult - 1)

    def _rates_as_part(self, epoch: Any) -> Any:
        # Give the groups' rates after `epoch` steps as a part of a SequentialLR.
        if self._has_edits or self.__class__.step is not CosineAnnealingWarmRestarts.step:
            return super()._rates_as_part(epoch)
        self._move_to(epoch, is_counted=True)
        return self.get_lr()

    def get_lr(self) -> Any:
        done = self.T_cur / self.T_i
        return [_anneal_by_cosine(base_lr, self.eta_min, done) for base_lr in self.base_lrs]


class OneCycleLR(LRScheduler):
    def __init__(
        self,
        optimizer: Any,
        max_lr: Any,
        total_steps: Any = None,
        epochs: Any = None,
        steps_per_epoch: Any = None,
        pct_start: float = 0.3,
        anneal_strategy: str = "cos",
        cycle_momentum: bool = True,
        base_momentum: Any = 0.85,
        max_momentum: Any = 0.95,
        div_factor: float = 25.0,
        final_div_factor: float = 1e4,
        three_phase: bool = False,
        last_epoch: int = -1,
        verbose: Any = False,
    ):
        self.total_steps = epochs * steps_per_epoch if total_steps is None else total_steps
        self.cycle_momentum = cycle_momentum
        self._peak_step = float(pct_start * self.total_steps) - 1
        self._back_step = float(2 * pct_start * self.total_steps) - 2
        self._last_step = self.total_steps - 1
        self._is_cosine = anneal_strategy == "cos"
        self._has_three_phases = three_phase
        if last_epoch == -1:
            for index, group in enumerate(optimizer.param_groups):
                group["max_lr"] = _for_each_group(optimizer, max_lr)[index]
                group["initial_lr"] = group["max_lr"] / div_factor
                group["min_lr"] = group["initial_lr"] / final_div_factor
                group["max_momentum"] = _for_each_group(optimizer, max_momentum)[index]
                group["base_momentum"] = _for_each_group(optimizer, base_momentum)[index]
        super().__init__(optimizer, last_epoch)

    def get_lr(self) -> Any:
        # Give the groups' rates at this step, and set their momentum if that cycles too.
        groups = self.optimizer.param_groups
        if self.cycle_momentum:
            for group in groups:
                high = group["max_momentum"]
                momentum = self._follow_cycle(high, group["base_momentum"], high)
                if "betas" in group:
                    group["betas"] = (momentum, group["betas"][1])
                else:
                    group["momentum"] = momentum
        return [self._follow_cycle(at["initial_lr"], at["max_lr"], at["min_lr"]) for at in groups]

    def _follow_cycle(self, first: Any, turn: Any, last: Any) -> Any:
        # Give this step's value on a cycle from `first` over `turn` to `last`. With three phases,
        # the cycle comes back to `first` before it goes to `last`.
        if self.last_epoch > self.total_steps:
            return error("ValueError", "OneCycleLR is stepped more often than its total_steps")
        if self.last_epoch <= self._peak_step:
            return self._follow_phase(first, turn, 0, self._peak_step)
        if not self._has_three_phases:
            return self._follow_phase(turn, last, self._peak_step, self._last_step)
        if self.last_epoch <= self._back_step:
            return self._follow_phase(turn, first, self._peak_step, self._back_step)
        return self._follow_phase(first, last, self._back_step, self._last_step)

    def _follow_phase(self, first: Any, last: Any, start: Any, end: Any) -> Any:
        # Give this step's value between `first` at the step `start` and `last` at `end`.
        done = (self.last_epoch - start) / (end - start)
        if self._is_cosine:
            return _anneal_by_cosine(first, last, done)
        return (last - first) * done + first


class SequentialLR(LRScheduler):
    def __init__(
        self,
        optimizer: Any,
        schedulers: Any,
        milestones: Any,
        last_epoch: int = -1,
        verbose: Any = False,
    ):
        # Put the groups back to their initial rates, and take the first step. lrviz follows it only
        # if it is regular: it starts from scratch, its milestones are whole and rising, and its
        # first part starts from the initial rates.
        self._schedulers = schedulers
        self._starts = [0, *milestones]
        self._is_regular = last_epoch == -1
        for index, milestone in enumerate(milestones):
            self._is_regular *= _is_count(milestone - self._starts[index])
        for group, base_lr in zip(optimizer.param_groups, schedulers[0].base_lrs, strict=False):
            group["lr"] = group["initial_lr"]
            self._is_regular *= group["lr"] == base_lr
        self._attach_to(optimizer)
        self.last_epoch = last_epoch
        SequentialLR.step(self)

    def step(self) -> None:  # type: ignore[override]
        # Set the rates that the active part gives. They are unknown if other code interferes.
        self.last_epoch += 1
        for track, rate in zip(self._tracks, self._ask_part(0), strict=False):
            if not self._is_regular or self._has_edits:
                track.last_lr = unknown("a SequentialLR with these milestones or settings")
            elif track.group.set_by != self._serial:
                track.last_lr = unknown("a SequentialLR beside other code that sets the rate")
            else:
                track.last_lr = rate
            track.group.settings["lr"] = track.last_lr

    def _ask_part(self, index: int) -> Any:
        # Give the rates of the part that is active at this step, searching from `index` on.
        if index + 1 < len(self._starts) and self.last_epoch >= self._starts[index + 1]:
            return self._ask_part(index + 1)
        return self._schedulers[index]._rates_as_part(self.last_epoch - self._starts[index])


class ChainedScheduler(LRScheduler):
    def __init__(self, schedulers: Any, optimizer: Any = None):
        self._schedulers = list(schedulers)
        self.optimizer = self._schedulers[-1].optimizer
        self._tracks = self._schedulers[-1]._tracks

    def step(self) -> None:  # type: ignore[override]
        for scheduler in self._schedulers:
            scheduler.step()
