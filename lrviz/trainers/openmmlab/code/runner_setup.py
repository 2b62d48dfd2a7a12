"""What the code that sets the runner up does with the config.

That code is the train script and, unless the script leaves it to a library, `apis/train.py`.
"""

import ast
import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from lrviz.trainers.openmmlab.code.sources import list_sources
from lrviz.workspace.checkout import Checkout
from lrviz.workspace.syntax import changed_definitions, statements

_SETUP = re.compile(r"apis/\w*train\w*\.py")
# What the stock scripts do on request, or to make an older config's keys into today's.
_STOCK_CONDITION = re.compile(
    r"\bargs\.(?!launcher)|'runner'( not in|\) is None)|imgs_per_gpu|!= base_batch_size"
)
_BUILDER = re.compile(r"from mmcv\.runner import (\([^)]*|.*)\bbuild_optimizer")
_POPPED_NAME = re.compile(r"""\.pop\(\s*['"](\w+)""")
_POPPED_KEY = re.compile(r"""cfg\.([\w.]+)\.pop\(\s*['"](\w+)""")
_SECOND_STAGE = re.compile(r"register_training_hooks\(\s*cfg\.(\w+)_lr_config")
_DET3D_SCHEDULERS = "det3d/solver/learning_schedules_fastai.py"
_DET3D_CODE = {
    (_DET3D_SCHEDULERS, "LRSchedulerStep"): 0xD2216A54,
    (_DET3D_SCHEDULERS, "OneCycle"): 0x2586C748,
    (_DET3D_SCHEDULERS, "annealing_cos"): 0x70DCB419,
}
_DET3D_LINES = {
    "det3d/torchie/apis/train.py": "total_steps = cfg.total_epochs * len(data_loaders[0])\n",
    "det3d/torchie/trainer/trainer.py": "self.lr_scheduler.step(global_step)",
}


class Edit(NamedTuple):
    """A key of the config that the training code sets."""

    key: str
    file: str


class MmcvSetup(NamedTuple):
    registers_hooks: bool  # if not, the installed library sets the runner up
    is_mmdet_1: bool  # it takes its batch from imgs_per_gpu alone
    uses_mmcv_builder: bool  # mmcv 0.6 or later builds its optimizer
    scales: bool  # it applies auto_scale_lr
    reads_runner: bool
    reads_momentum: bool
    shares_process: bool  # one process can take several GPUs
    accumulates: bool  # it handles cumulative_iters itself
    popped_names: frozenset[str]  # of the keys that it takes out of any section
    later_stages: tuple[str, ...]  # each NAME for which it also trains with NAME_lr_config


class MmengineSetup(NamedTuple):
    starts_runner: bool
    popped_keys: tuple[str, ...]  # the dotted keys that it takes out of the config


class Det3dSetup(NamedTuple):
    reads_fixed_wd: bool
    breaks_without_fixed_wd: bool  # that branch names a variable that does not exist
    reads_optimizer_lr: bool


def read_mmcv_setup(text: str) -> MmcvSetup:
    return MmcvSetup(
        registers_hooks="register_training_hooks" in text,
        is_mmdet_1="imgs_per_gpu" in text and "samples_per_gpu" not in text,
        uses_mmcv_builder=bool(_BUILDER.search(text)),
        scales="auto_scale_lr" in text,
        reads_runner=any(key in text for key in ("cfg.runner", "'runner'", '"runner"')),
        reads_momentum="momentum_config" in text,
        shares_process="def batch_processor" in text,
        accumulates="cumulative" in text.lower(),
        popped_names=frozenset(_POPPED_NAME.findall(text)),
        later_stages=tuple(dict.fromkeys(_SECOND_STAGE.findall(text))),
    )


def read_mmengine_setup(text: str) -> MmengineSetup:
    popped = (f"{section}.{name}" for section, name in _POPPED_KEY.findall(text))
    return MmengineSetup(
        starts_runner="runner" in text.lower(), popped_keys=tuple(dict.fromkeys(popped))
    )


def read_det3d_setup(text: str) -> Det3dSetup:
    return Det3dSetup(
        reads_fixed_wd=".fixed_wd" in text,
        breaks_without_fixed_wd="optimizer_cfg.amsgrad" in text,
        reads_optimizer_lr=bool(re.search(r"optimizer(_config)?\.lr\b", text)),
    )


def find_det3d_changes(checkout: Checkout) -> list[str]:
    """Name the definitions and files of the schedule that differ from CenterPoint's."""
    changed = changed_definitions(checkout, _DET3D_CODE)
    for file, line in _DET3D_LINES.items():
        if line not in checkout.text(file).replace("\r", ""):
            changed.append(file)
    return changed


def read_setup_text(checkout: Checkout, script: str) -> str:
    return "".join(map(checkout.text, _list_setup_files(checkout, script)))


def find_edits(checkout: Checkout, script: str) -> list[Edit]:
    files = _list_setup_files(checkout, script)
    return [Edit(key, file) for file in files for key in _assigned(statements(checkout, file))]


def _list_setup_files(checkout: Checkout, script: str) -> list[str]:
    return [script, *filter(_SETUP.search, list_sources(checkout))]


def _assigned(body: Iterable[ast.AST]) -> Iterator[str]:
    for node in body:
        if isinstance(node, ast.Assign | ast.AugAssign):
            target = ast.unparse(node.targets[0] if isinstance(node, ast.Assign) else node.target)
            if target.startswith(("cfg.", "cfg[")) and ast.unparse(node.value) != "None":
                yield ".".join(re.findall(r"\w+", target)[1:])
        elif isinstance(node, ast.If) and _STOCK_CONDITION.search(ast.unparse(node.test)):
            yield from _assigned(node.orelse)
        elif isinstance(node, ast.stmt):
            yield from _assigned(ast.iter_child_nodes(node))
