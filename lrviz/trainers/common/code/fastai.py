"""What the script reader reads in place of fastai's wrapper. lrviz never imports this file."""

from typing import Any


class OptimWrapper:
    """fastai's wrapper, through which a scheduler sets the rate and the momentum."""

    def __init__(self, opt: Any, *others: Any, **named: Any):
        self.opt = opt

    @classmethod
    def create(cls, opt_func: Any, lr: Any, *others: Any, **named: Any) -> "OptimWrapper":
        # Make an optimizer by calling `opt_func`, wrap it, and set its rate to `lr`.
        wrapper = cls(opt_func([{"lr": 0}]))
        wrapper.lr = lr
        return wrapper

    def __getattr__(self, name: str) -> Any:
        return getattr(self.opt, name)

    @property
    def lr(self) -> Any:
        return self.opt.param_groups[0]["lr"]

    @lr.setter
    def lr(self, value: Any) -> None:
        # A list has a rate for each group of layers.
        self.opt.param_groups[0]["lr"] = value[0] if isinstance(value, (list, tuple)) else value

    @property
    def mom(self) -> Any:
        # The momentum of the first parameter group: Adam's first beta, or SGD's momentum.
        group = self.opt.param_groups[0]
        return group["betas"][0] if "betas" in group else group["momentum"]

    @mom.setter
    def mom(self, value: Any) -> None:
        group = self.opt.param_groups[0]
        first = value[0] if isinstance(value, (list, tuple)) else value
        if "betas" in group:
            group["betas"] = (first, group["betas"][1])
        else:
            group["momentum"] = first
