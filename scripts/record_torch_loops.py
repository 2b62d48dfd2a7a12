"""Record what torch's optimizers, schedulers and loaders do in small training scripts.

Run it with a Python that has torch. It writes tests/data/torch_loops.jsonl.
"""

import json
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from torch.optim.optimizer import register_optimizer_step_pre_hook

OUTPUT = Path(__file__).parents[1] / "tests/data/torch_loops.jsonl"
SCRIPT = """\
from bisect import bisect_right
import torch
from torch import optim
from torch.optim import lr_scheduler as L
from torch.utils import data as D
a, b = torch.nn.Linear(1, 1), torch.nn.Linear(1, 1)
data = D.TensorDataset(torch.zeros(11))
loader = {loader}
n = len(loader)
opt = optim.{optimizer}
{setup}
for epoch in range(7):
    {before_epoch}
    for i, batch in enumerate(loader):
        it = epoch * n + i
        {before_step}
        opt.step()
        {after_step}
    {after_epoch}
"""
DEFAULTS = {
    "loader": "D.DataLoader(data, batch_size=4)",
    "optimizer": "SGD(a.parameters(), lr=0.1, momentum=0.9)",
    **dict.fromkeys(("setup", "before_epoch", "before_step", "after_step", "after_epoch"), "pass"),
}
GROUPS = "AdamW([{'params': a.parameters(), 'lr': 0.02}, {'params': b.parameters()}], lr=0.1)"
BY_EPOCH = {"after_epoch": "s.step()"}
BY_STEP = {"after_step": "s.step()"}
STEPPINGS = (
    BY_EPOCH,
    BY_STEP,
    {"before_epoch": "s.step(epoch)"},
    {"before_step": "s.step()"},
    {"after_step": "s.step(epoch + i / n)"},
)
WARM_UP = "if epoch < 2: opt.param_groups[0]['lr'] = 0.04 * (epoch + 1)"
INTERFERENCES = (
    {**BY_EPOCH, "before_epoch": WARM_UP},
    {**BY_EPOCH, "before_step": "if it < 4: opt.param_groups[0]['lr'] = 0.02 * (it + 1)"},
    {**BY_EPOCH, "before_step": "opt.param_groups[0]['lr'] = s.get_last_lr()[0] * (i + 1) / n"},
    {**BY_EPOCH, "before_epoch": "if epoch == 1: s.last_epoch = 3"},
    {"before_epoch": "if epoch == 2: s.step(1)", "after_epoch": "s.step()"},
)

USUAL_SCHEDULERS = (
    "LambdaLR(opt, lambda e: 1 / (1 + e))",
    "StepLR(opt, 2, 0.5)",
    "MultiStepLR(opt, [2, n + 2])",
    "ExponentialLR(opt, 0.9)",
    "ConstantLR(opt, 0.25, n)",
    "LinearLR(opt, 0.1, total_iters=n + 1)",
    "PolynomialLR(opt, 2 * n, 0.9)",
    "CosineAnnealingLR(opt, 4, 0.001)",
    "CosineAnnealingWarmRestarts(opt, 2, 2, 0.001)",
    "OneCycleLR(opt, 0.5, epochs=7, steps_per_epoch=n)",
)
EDGE_SCHEDULERS = (
    "MultiplicativeLR(opt, lambda e: 0.9)",
    "StepLR(opt, 1.5)",
    "MultiStepLR(opt, [5, 2, 2, 0])",
    "MultiStepLR(opt, (-1, 2.5, 4.0))",
    "MultiStepLR(opt, [])",
    "ExponentialLR(opt, 0)",
    "ConstantLR(opt, 0.5, 0)",
    "ConstantLR(opt, 0.5, 2.5)",
    "ConstantLR(opt, 0, 2)",
    "LinearLR(opt, 1, 0, 4)",
    "LinearLR(opt, total_iters=0)",
    "LinearLR(opt, total_iters=2.5)",
    "PolynomialLR(opt, 3.5, 2)",
    "CosineAnnealingLR(opt, 1)",
    "CosineAnnealingLR(opt, 2.5, 0.2)",
    "CosineAnnealingWarmRestarts(opt, 3)",
    "CosineAnnealingWarmRestarts(opt, 1, 3)",
    "OneCycleLR(opt, 0.5, 5)",
    "OneCycleLR(opt, 0.5, 21, anneal_strategy='linear', three_phase=True)",
    "OneCycleLR(opt, 0.5, 21, pct_start=0.0, cycle_momentum=False)",
    "CyclicLR(opt, 0.01, 0.1, 3)",
)
USUAL_SEQUENCES = (
    "[L.LinearLR(opt, 0.1, 1, n), L.CosineAnnealingLR(opt, 9)], [n]",
    "[L.ConstantLR(opt, 0.1, 9), L.LambdaLR(opt, lambda e: 0.9**e), L.StepLR(opt, 1)], [2, 4]",
    "[L.LinearLR(opt), L.CosineAnnealingWarmRestarts(opt, 2, 2)], [2]",
)
EDGE_SEQUENCES = (
    "[L.LinearLR(opt), L.ExponentialLR(opt, 0.5)], [0]",
    "[L.LinearLR(opt), L.ExponentialLR(opt, 0.5)], [2.5]",
    "[L.LinearLR(opt), L.MultiStepLR(opt, [1.5, 3])], [2]",
    "[L.LinearLR(opt), L.OneCycleLR(opt, 0.5, 30)], [2]",
)
# The base class, the arguments, and what get_lr() gives for `base` and its group `g`.
SUBCLASSES = (
    ("_LRScheduler", "", "base * min(1, self._step_count / 4)"),
    ("LRScheduler", "", "base * 0.1 ** bisect_right([2, 5], self.last_epoch)"),
    ("LRScheduler", "", "base * 0.1 ** bisect_right([5, 2, 3], self.last_epoch)"),
    ("LRScheduler", "", "g['lr'] * 0.9"),
    ("MultiStepLR", "[2, 4]", "super(Own, self).get_lr()[0] * min(1, (self.last_epoch + 1) / 3)"),
    ("MultiStepLR", "[1, 1, 4]", "g['lr'] * self.gamma ** self.milestones[self.last_epoch]"),
    ("MultiStepLR", "[2, 4]", "g['lr'] / 2 if self.last_epoch in self.milestones else g['lr']"),
    ("CosineAnnealingLR", "9", "base / 9 if self.last_epoch < 2 else super(Own, self).get_lr()[0]"),
    ("CosineAnnealingWarmRestarts", "2, 2", "base * (1 - self.T_cur / self.T_i)"),
)
SUBCLASS = """\
class Own(L.{0}):
    def get_lr(self):
        pairs = zip(self.base_lrs, self.optimizer.param_groups)
        return [{2} for base, g in pairs]
s = Own(opt, {1})"""
OPTIMIZERS = (
    *(f"{name}(a.parameters())" for name in ("SGD", "Adam", "AdamW", "RAdam", "NAdam")),
    *(f"{name}(a.parameters())" for name in ("Adamax", "Adagrad", "RMSprop")),
    "NAdam(a.parameters(), 0.1, (0.8, 0.9))",
    "RMSprop(a.parameters(), 0.1, 0.99, 1e-8, 0, 0.7)",
    "SGD([dict(params=a.parameters(), momentum=0.5)], 0.1, 0.9)",
    GROUPS,
)
LOADERS = (
    "data",
    "data, None",
    "data, 4, drop_last=True",
    "data, 4, False, None, None, 0, None, False, True",
    "data, 2, sampler=D.RandomSampler(data, True, 5)",
    "data, 2, sampler=D.SubsetRandomSampler([1, 2, 3])",
    "data, 2, sampler=D.WeightedRandomSampler([1.0] * 11, 7)",
    "data, 2, sampler=D.DistributedSampler(data, 4, 0)",
    "data, 2, sampler=D.distributed.DistributedSampler(data, 4, 0, drop_last=True)",
    "data, batch_sampler=D.BatchSampler(D.SequentialSampler(data), 3, True)",
)


def list_usual() -> Iterator[dict[str, str]]:
    """Yield the scripts that lrviz must follow, as the parts in which they differ."""
    for scheduler in USUAL_SCHEDULERS:
        for stepping in STEPPINGS:
            yield {"setup": f"s = L.{scheduler}", **stepping}
        yield {"setup": f"s = L.{scheduler}", "optimizer": GROUPS, **BY_STEP}
        yield {"setup": f"s = L.{scheduler}", **INTERFERENCES[0]}
    for stepping in (BY_EPOCH, BY_STEP):
        for sequence in USUAL_SEQUENCES:
            yield {"setup": f"s = L.SequentialLR(opt, {sequence})", **stepping}
        for subclass in SUBCLASSES[:2]:
            yield {"setup": SUBCLASS.format(*subclass), **stepping}
    for scheduler in (
        "OneCycleLR(opt, [0.5, 0.2], 21, base_momentum=[0.7, 0.8], max_momentum=(0.9, 0.99))",
        "LambdaLR(opt, [lambda e: 0.9**e, lambda e: 1])",
    ):
        yield {"setup": f"s = L.{scheduler}", "optimizer": GROUPS, **BY_STEP}
    for optimizer in OPTIMIZERS:
        yield {"optimizer": optimizer}
    for loader in LOADERS:
        yield {"loader": f"D.DataLoader({loader})"}


def list_unusual() -> Iterator[dict[str, str]]:
    """Yield the scripts on which lrviz may give up."""
    resumed = "opt.param_groups[0]['initial_lr'] = 0.3\n"
    for scheduler in USUAL_SCHEDULERS:
        for interference in INTERFERENCES[1:]:
            yield {"setup": f"s = L.{scheduler}", **interference}
        yield {"setup": f"{resumed}s = L.{scheduler}", **BY_EPOCH}
        yield {"setup": f"{resumed}s = L.{scheduler[:-1]}, last_epoch=1)", **BY_EPOCH}
        both = f"s = L.{scheduler}\nt = L.LinearLR(opt, 0.5, 1, 3)"
        yield {"setup": both, "after_epoch": "s.step(); t.step()"}
        yield {"setup": both, "after_epoch": "(t if epoch < 3 else s).step()"}
        yield {"setup": both, "after_step": "t.step()", **BY_EPOCH}
        yield {"setup": f"{both}\ns = L.ChainedScheduler([s, t])", **BY_EPOCH}
    for stepping in STEPPINGS[:3]:
        for scheduler in EDGE_SCHEDULERS:
            yield {"setup": f"s = L.{scheduler}", **stepping}
        for subclass in SUBCLASSES[2:]:
            yield {"setup": SUBCLASS.format(*subclass), **stepping}
    for sequence in EDGE_SEQUENCES:
        yield {"setup": f"s = L.SequentialLR(opt, {sequence})", **BY_EPOCH}
    for interference in INTERFERENCES[:4]:
        yield {"setup": f"s = L.SequentialLR(opt, {USUAL_SEQUENCES[0]})", **interference}
    for subclass in SUBCLASSES:
        sequence = "\ns = L.SequentialLR(opt, [L.LinearLR(opt), s], [2])"
        yield {"setup": SUBCLASS.format(*subclass) + sequence, **BY_EPOCH}
    for edit in ("s.gamma = 0.3", "s.base_lrs[0] = 1", "opt.param_groups[0].update(lr=1)"):
        yield {
            "setup": "s = L.StepLR(opt, 2)",
            "before_epoch": f"if epoch == 3: {edit}",
            **BY_EPOCH,
        }


def record(parts: dict[str, str], *, is_usual: bool) -> dict[str, Any]:
    lines = SCRIPT.format(**DEFAULTS | parts).splitlines(keepends=True)
    script = "".join(line for line in lines if line.strip() != "pass")
    case: dict[str, Any] = {"script": script, "is_usual": is_usual, "lr": [], "momentum": []}

    def note_step(optimizer: Any, *_: Any) -> None:
        group = optimizer.param_groups[0]
        case["lr"].append(group["lr"])
        case["momentum"].append(group["betas"][0] if "betas" in group else group.get("momentum"))

    with register_optimizer_step_pre_hook(note_step):
        try:
            exec(script, {})
        except (ArithmeticError, KeyError, ValueError) as error:
            case["crash"] = type(error).__name__
    return case


def main() -> None:
    warnings.simplefilter("ignore")
    cases = [record(parts, is_usual=True) for parts in list_usual()]
    cases += [record(parts, is_usual=False) for parts in list_unusual()]
    OUTPUT.write_text("".join(json.dumps(case, separators=(",", ":")) + "\n" for case in cases))


if __name__ == "__main__":
    main()
