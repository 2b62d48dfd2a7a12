"""torch.optim, as far as it bears on the rate and the momentum."""

from typing import Any

from lrviz.workspace.tracing.stand_ins.primitives import holds_dicts, record, unknown


class _Group:
    """A parameter group. It knows whether its rate is still the one that a scheduler gave it."""

    def __init__(self, settings: dict[str, Any]):
        self.settings = settings
        self.set_by: Any = 0  # the serial number of that scheduler, or 0 for any other code
        # Apart from its tuple, since the reader follows only a number from round to round.
        self.beta1 = settings["betas"][0] if "betas" in settings else None

    def __getitem__(self, key: str) -> Any:
        return self.get(key, unknown("this setting of the optimizer"))

    def __setitem__(self, key: str, value: Any) -> None:
        # Change a setting. A rate that is set in this way no longer counts as a scheduler's.
        if key == "betas":
            self.beta1 = value[0]
        else:
            self.settings[key] = value
        if key == "lr":
            self.set_by = 0

    def __contains__(self, key: str) -> bool:
        return key in self.settings

    def get(self, key: str, default: Any = None) -> Any:
        # Give a setting, or `default`. The betas come with the current first beta.
        if key == "betas" and key in self.settings:
            return self.beta1, self.settings[key][1]
        return self.settings.get(key, default)

    def keys(self) -> Any:
        return self.settings.keys()

    def setdefault(self, key: str, value: Any) -> Any:
        return self.settings.setdefault(key, value)


class Optimizer:
    def __init__(self, params: Any, defaults: dict[str, Any]):
        self.defaults = defaults
        self.schedulers_made = 0
        self.param_groups: list[_Group] = []
        # Of groups whose number is not known, each may have any of the settings.
        for group in params if holds_dicts(params) else [{}]:
            self.add_param_group(group)

    def add_param_group(self, param_group: dict[str, Any]) -> None:
        self.param_groups.append(_Group({**self.defaults, **param_group}))

    def step(self, closure: Any = None) -> None:
        # Record a "step" event with the rate and the momentum of the first group.
        group = self.param_groups[0]
        is_adam = "betas" in self.defaults
        momentum = group["betas"][0] if is_adam else group.get("momentum")
        record("step", optimizer=self, lr=group["lr"], momentum=momentum, is_adam=is_adam)

    def zero_grad(self, set_to_none: bool = True) -> None:
        pass

    def state_dict(self) -> Any:
        return unknown("the state of the optimizer")

    def load_state_dict(self, state_dict: Any) -> None:
        # Make each group's rate unknown, since the saved state replaces it.
        for group in self.param_groups:
            group["lr"] = unknown("the rate that this line loads")


class _WithBetas(Optimizer):
    # An optimizer of Adam's family, whose momentum is the first of its betas.

    def __init__(
        self, params: Any, lr: Any = 1e-3, betas: Any = (0.9, 0.999), *others: Any, **named: Any
    ):
        super().__init__(params, {"lr": lr, "betas": betas})


class SGD(Optimizer):
    def __init__(self, params: Any, lr: Any = 1e-3, momentum: Any = 0, *others: Any, **named: Any):
        super().__init__(params, {"lr": lr, "momentum": momentum})


class RMSprop(Optimizer):
    def __init__(
        self,
        params: Any,
        lr: Any = 1e-2,
        alpha: Any = 0.99,
        eps: Any = 1e-8,
        weight_decay: Any = 0,
        momentum: Any = 0,
        *others: Any,
        **named: Any,
    ):
        super().__init__(params, {"lr": lr, "momentum": momentum})


class Adam(_WithBetas):
    pass


class AdamW(Adam):
    pass


class RAdam(_WithBetas):
    pass


class NAdam(_WithBetas):
    def __init__(self, params: Any, lr: Any = 2e-3, *others: Any, **named: Any):
        super().__init__(params, lr, *others, **named)


class Adamax(_WithBetas):
    def __init__(self, params: Any, lr: Any = 2e-3, *others: Any, **named: Any):
        super().__init__(params, lr, *others, **named)


class Adagrad(Optimizer):
    def __init__(self, params: Any, lr: Any = 1e-2, *others: Any, **named: Any):
        super().__init__(params, {"lr": lr})


class GradScaler:
    # The scaler of mixed precision. It is taken never to skip a step of the optimizer.

    def __init__(self, *others: Any, **named: Any):
        pass

    def step(self, optimizer: Optimizer) -> None:
        optimizer.step()

    def unscale_(self, optimizer: Optimizer) -> None:
        pass

    def scale(self, outputs: Any) -> Any:
        return outputs

    def update(self, new_scale: Any = None) -> None:
        pass
