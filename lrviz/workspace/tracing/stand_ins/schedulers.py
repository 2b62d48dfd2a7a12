"""torch.optim.lr_scheduler, from torch 1.4 on."""

import math
from bisect import bisect_right
from typing import Any

from lrviz.workspace.tracing.stand_ins.primitives import unknown


class LRScheduler:
    optimizer: Any

    def __init__(self, optimizer: Any, last_epoch: int = -1, verbose: Any = False):
        self.optimizer = optimizer
        optimizer.schedulers += 1
        self.number = optimizer.schedulers
        for group in optimizer.param_groups:
            if "initial_lr" not in group and last_epoch == -1:
                group["initial_lr"] = group["lr"]
                group.set_by = self.number
        self.base_lrs = [group["initial_lr"] for group in optimizer.param_groups]
        self.last_epoch = last_epoch
        self.step()

    def step(self, epoch: Any = None) -> None:
        if epoch is None:
            self.last_epoch += 1
            rates = self.get_lr()
        else:
            self.last_epoch = epoch
            rates = self._get_closed_form_lr()
        for group, rate in zip(self.optimizer.param_groups, rates, strict=False):
            is_on_curve = epoch is not None or group.set_by == self.number
            group["lr"] = rate
            group.set_by = self.number if is_on_curve else 0

    def get_lr(self) -> Any:
        return unknown("a scheduler without get_lr()")

    def _get_closed_form_lr(self) -> Any:
        return self.get_lr()

    def get_last_lr(self) -> Any:
        return [group["lr"] for group in self.optimizer.param_groups]

    def state_dict(self) -> Any:
        return unknown("the state of the scheduler")


_LRScheduler = LRScheduler


class LambdaLR(LRScheduler):
    def __init__(self, optimizer: Any, lr_lambda: Any, last_epoch: int = -1, verbose: Any = False):
        is_list = isinstance(lr_lambda, (list, tuple))
        self.lr_lambdas = lr_lambda if is_list else [lr_lambda] * len(optimizer.param_groups)
        super().__init__(optimizer, last_epoch)

    def get_lr(self) -> Any:
        pairs = zip(self.base_lrs, self.lr_lambdas, strict=False)
        return [base_lr * factor(self.last_epoch) for base_lr, factor in pairs]


class _Chainable(LRScheduler):
    """step() scales the rate that it finds. That is a formula, unless other code sets the rate."""

    eta_min = 0.0

    def share(self, epoch: Any) -> Any:
        """How much of the distance from `eta_min` to the base rate is left."""

    def get_lr(self) -> Any:
        pairs = zip(self.optimizer.param_groups, self._get_closed_form_lr(), strict=False)
        return [
            rate if group.set_by == self.number else self._scale(group) for group, rate in pairs
        ]

    def _scale(self, group: Any) -> Any:
        before = 1 if self.last_epoch == 0 else self.share(self.last_epoch - 1)
        return self.eta_min + (group["lr"] - self.eta_min) * self.share(self.last_epoch) / before

    def _get_closed_form_lr(self) -> Any:
        share = self.share(self.last_epoch)
        return [self.eta_min + (base_lr - self.eta_min) * share for base_lr in self.base_lrs]


class StepLR(_Chainable):
    def __init__(
        self, optimizer: Any, step_size: int, gamma: float = 0.1, last_epoch: int = -1, **named: Any
    ):
        self.step_size = step_size
        self.gamma = gamma
        super().__init__(optimizer, last_epoch)

    def share(self, epoch: Any) -> Any:
        return self.gamma ** (epoch // self.step_size)


class MultiStepLR(_Chainable):
    def __init__(
        self,
        optimizer: Any,
        milestones: Any,
        gamma: float = 0.1,
        last_epoch: int = -1,
        **named: Any,
    ):
        self.milestones = list(milestones)
        self.gamma = gamma
        super().__init__(optimizer, last_epoch)

    def share(self, epoch: Any) -> Any:
        # step() decays when its count equals a milestone, so it passes over one such as 2.5.
        reached = [(epoch >= each) * (each % 1 == 0) * (each >= 0) for each in self.milestones]
        return self.gamma ** sum(reached)

    def step(self, epoch: Any = None) -> None:
        if epoch is None:
            super().step()
            return
        self.last_epoch = epoch
        for group, base_lr in zip(self.optimizer.param_groups, self.base_lrs, strict=False):
            group["lr"] = base_lr * self.gamma ** bisect_right(self.milestones, epoch)


class ExponentialLR(_Chainable):
    def __init__(self, optimizer: Any, gamma: float, last_epoch: int = -1, **named: Any):
        self.gamma = gamma
        super().__init__(optimizer, last_epoch)

    def share(self, epoch: Any) -> Any:
        return self.gamma**epoch


class ConstantLR(_Chainable):
    def __init__(
        self,
        optimizer: Any,
        factor: float = 1 / 3,
        total_iters: int = 5,
        last_epoch: int = -1,
        **named: Any,
    ):
        self.factor = factor
        self.total_iters = total_iters
        super().__init__(optimizer, last_epoch)

    def share(self, epoch: Any) -> Any:
        return self.factor if epoch < self.total_iters else 1


class LinearLR(_Chainable):
    def __init__(
        self,
        optimizer: Any,
        start_factor: float = 1 / 3,
        end_factor: float = 1.0,
        total_iters: int = 5,
        last_epoch: int = -1,
        **named: Any,
    ):
        self.start_factor = start_factor
        self.end_factor = end_factor
        self.total_iters = total_iters
        super().__init__(optimizer, last_epoch)

    def share(self, epoch: Any) -> Any:
        done = min(self.total_iters, epoch)
        return self.start_factor + (self.end_factor - self.start_factor) * done / self.total_iters


class PolynomialLR(_Chainable):
    def __init__(
        self,
        optimizer: Any,
        total_iters: int = 5,
        power: float = 1.0,
        last_epoch: int = -1,
        **named: Any,
    ):
        self.total_iters = total_iters
        self.power = power
        super().__init__(optimizer, last_epoch)

    def share(self, epoch: Any) -> Any:
        return (1.0 - min(self.total_iters, epoch) / self.total_iters) ** self.power


class CosineAnnealingLR(_Chainable):
    def __init__(
        self, optimizer: Any, T_max: int, eta_min: float = 0, last_epoch: int = -1, **named: Any
    ):
        self.T_max = T_max
        self.eta_min = eta_min
        super().__init__(optimizer, last_epoch)

    def share(self, epoch: Any) -> Any:
        return (1 + math.cos(math.pi * epoch / self.T_max)) / 2


class CosineAnnealingWarmRestarts(LRScheduler):
    def __init__(
        self,
        optimizer: Any,
        T_0: int,
        T_mult: int = 1,
        eta_min: float = 0,
        last_epoch: int = -1,
        **named: Any,
    ):
        self.T_0 = T_0
        self.T_mult = T_mult
        self.eta_min = eta_min
        super().__init__(optimizer, last_epoch)

    def get_lr(self) -> Any:
        position = self.last_epoch % self.T_0
        period = self.T_0
        if self.T_mult != 1:
            # The small term keeps the first iteration of a cycle from being rounded into the last.
            growth = self.last_epoch / self.T_0 * (self.T_mult - 1) + 1
            cycle = int(math.log(growth) / math.log(self.T_mult) + 1e-12)
            period = self.T_0 * self.T_mult**cycle
            position = self.last_epoch - (period - self.T_0) / (self.T_mult - 1)
        share = (1 + math.cos(math.pi * position / period)) / 2
        return [self.eta_min + (base_lr - self.eta_min) * share for base_lr in self.base_lrs]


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
        **named: Any,
    ):
        self.total_steps = epochs * steps_per_epoch if total_steps is None else total_steps
        self.pct_start = pct_start
        self.is_cosine = anneal_strategy == "cos"
        self.momenta = (max_momentum, base_momentum, max_momentum) if cycle_momentum else None
        self.three_phase = three_phase
        is_list = isinstance(max_lr, (list, tuple))
        peaks = max_lr if is_list else [max_lr] * len(optimizer.param_groups)
        self.rates = [(at / div_factor, at, at / div_factor / final_div_factor) for at in peaks]
        for group, rates in zip(optimizer.param_groups, self.rates, strict=False):
            group["initial_lr"] = rates[0]
        super().__init__(optimizer, last_epoch)

    def get_lr(self) -> Any:
        for group in self.optimizer.param_groups:
            if self.momenta is not None and "betas" in group:
                group["betas"] = (self._follow(*self.momenta), group["betas"][1])
            elif self.momenta is not None:
                group["momentum"] = self._follow(*self.momenta)
        return [self._follow(*rates) for rates in self.rates]

    def _follow(self, first: Any, turn: Any, last: Any) -> Any:
        peak = float(self.pct_start * self.total_steps) - 1
        if self.last_epoch <= peak:
            return self._anneal(first, turn, 0, peak)
        if not self.three_phase:
            return self._anneal(turn, last, peak, self.total_steps - 1)
        back = float(2 * self.pct_start * self.total_steps) - 2
        if self.last_epoch <= back:
            return self._anneal(turn, first, peak, back)
        return self._anneal(first, last, back, self.total_steps - 1)

    def _anneal(self, first: Any, last: Any, start: Any, end: Any) -> Any:
        done = (self.last_epoch - start) / (end - start)
        if self.is_cosine:
            return last + (first - last) / 2.0 * (math.cos(math.pi * done) + 1)
        return (last - first) * done + first


class SequentialLR(LRScheduler):
    def __init__(
        self, optimizer: Any, schedulers: Any, milestones: Any, last_epoch: int = -1, **named: Any
    ):
        self.optimizer = optimizer
        self.parts = list(zip([0, *milestones], schedulers, strict=False))
        self.last_epoch = last_epoch
        self.step()

    def step(self) -> None:  # type: ignore[override]
        self.last_epoch += 1
        for start, scheduler in self.parts:
            if start == 0 or self.last_epoch >= start:
                scheduler.step(self.last_epoch - start)
