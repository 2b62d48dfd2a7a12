"""The train script that starts mmcv's runner. Each library has its own, and forks change theirs."""

import re
from dataclasses import dataclass
from typing import NamedTuple

from lrviz.config import Node
from lrviz.errors import LrvizError
from lrviz.trainers.common import Launch, Origin
from lrviz.trainers.openmmlab.code.training import Family, ScriptKeys
from lrviz.trainers.openmmlab.code.traits import Traits
from lrviz.trainers.openmmlab.config.datasets import find_innermost_dataset
from lrviz.trainers.openmmlab.config.resuming import find_iterations_key
from lrviz.trainers.openmmlab.config.sections import type_of
from lrviz.trainers.openmmlab.config.watched import MMCV_KEYS
from lrviz.trainers.openmmlab.mmcv.vocabulary import (
    BATCH,
    BATCHES,
    EPOCHS,
    RUNNER,
    TOTAL,
    TRAIN,
    find_batch_key,
)
from lrviz.words import join_words, quote_value


@dataclass(frozen=True)
class LoggedScaling:
    """A launch's record of what its log shows of the train script."""

    scales: bool  # it applies auto_scale_lr


@dataclass(frozen=True)
class SharedProcess:
    """A launch's record that one process takes several GPUs."""

    gpus: int


class MmcvScript(NamedTuple):
    """What a library's train script, or a fork's, does with a config."""

    title: str
    scales: bool | None = False  # whether it applies auto_scale_lr; None if that is not known
    reads_runner: bool = True  # before MMDetection 2.8, total_epochs alone gives the length
    reads_momentum: bool = True
    groups_key: str = "paramwise_cfg"
    shares_process: bool = False  # one process can take several GPUs
    is_mmcv_0: bool = False  # it runs on mmcv 0.x, whose hooks differ
    groups_images: bool = True  # its sampler keeps the wide ones apart
    drops_last: bool = False
    traits: Traits = Traits()  # of the checkout that it stands in

    @property
    def version(self) -> str:
        """The release of mmcv that is simulated and the script's library, as shown to the user."""
        release = "0.2 to 0.4" if self.is_mmcv_0 else "1.7"
        return f"{release}, under {self.title}" if self.title else release


SCRIPTS = {
    "mmdet": MmcvScript("MMDetection 2.x", scales=True),
    "mmdet1": MmcvScript(
        "MMDetection 1.x",
        reads_runner=False,
        reads_momentum=False,
        groups_key="paramwise_options",
        shares_process=True,
        is_mmcv_0=True,
    ),
    "mmrotate": MmcvScript("MMRotate 0.x"),
    "mmdet3d": MmcvScript("MMDetection3D", scales=None),
    "mmseg": MmcvScript("MMSegmentation 0.x", groups_images=False, drops_last=True),
}
_UNKNOWN = MmcvScript("", scales=None)
_ROTATED = "Rotated|Oriented|GlidingVertex|R3Det|ReDet|RoITransformer|S2ANet"
_MMDET_DATASETS = "Cityscapes|Coco|DeepFashion|LVIS|Objects365|OpenImages|VOC|WIDERFace"


def identify_script(traits: Traits, root: Node, launch: Launch) -> MmcvScript:
    """Find which library's train script runs the config `root`, and what that script does.

    --trainer-version decides. Without it the checkout's code does, and else the config's own names.
    """
    version = launch.trainer_version
    if version and version.origin is Origin.OPTION:
        if version.value.lower() not in SCRIPTS:
            choices = join_words(SCRIPTS, "or")
            message = f"--trainer-version takes {choices}, not {quote_value(version.value)}"
            raise LrvizError(message, "for mmcv it names the library whose train script is run")
        return SCRIPTS[version.value.lower()]._replace(traits=traits)
    script = (
        _identify_in_checkout(root, traits) if traits.has_checkout else _guess_from_config(root)
    )
    if logged := launch.record(LoggedScaling):
        script = script._replace(scales=logged.scales)
    return script._replace(traits=traits)


def list_script_keys(root: Node) -> ScriptKeys:
    """Return the keys of this config that mmcv's schedule, batch and length come from."""
    length_key = find_iterations_key(root) or (EPOCHS if root.find(RUNNER) else TOTAL)
    return ScriptKeys(Family.MMCV, MMCV_KEYS, find_batch_key(root), length_key, (*BATCHES, TOTAL))


def _identify_in_checkout(root: Node, traits: Traits) -> MmcvScript:
    """Describe a checkout's train script: its library's, with what its own code does otherwise."""
    setup = traits.setup
    own_setup = traits.training.own_setup
    # MMDetection3D hands a segmentor to MMSegmentation's loader.
    library = "mmseg" if _is_segmentor(root) else traits.library
    script = SCRIPTS.get(library) or _guess_from_config(root)
    if own_setup is None:  # the installed library sets the runner up
        return SCRIPTS["mmdet1"] if _is_for_mmdet_1(root) else script
    if setup.is_mmdet_1:
        early = SCRIPTS["mmdet1"]._replace(title="this checkout of MMDetection 1.x")
        # Some have moved on to the optimizer's builder of mmcv 0.6.
        return early._replace(groups_key=script.groups_key) if setup.uses_mmcv_builder else early
    return script._replace(
        title=f"this checkout of {script.title}" if script.title else "this checkout",
        scales=own_setup.scales,
        reads_runner=own_setup.reads_runner,
        reads_momentum=own_setup.reads_momentum,
        shares_process=setup.shares_process,
    )


def _guess_from_config(root: Node) -> MmcvScript:
    """Guess which library's train script a config is for, from its keys, dataset and model."""
    if _is_for_mmdet_1(root):
        return SCRIPTS["mmdet1"]
    if _is_segmentor(root):
        return SCRIPTS["mmseg"]
    dataset = type_of(find_innermost_dataset(root.find(TRAIN)))
    model = type_of(root.find("model"))
    is_rotated = re.match("DOTA|SAR|HRSC", dataset) or re.match(_ROTATED, model)
    if is_rotated or root.find("angle_version"):
        return SCRIPTS["mmrotate"]
    return SCRIPTS["mmdet"] if re.match(_MMDET_DATASETS, dataset) else _UNKNOWN


def _is_for_mmdet_1(root: Node) -> bool:
    """Tell whether a config has a key of MMDetection 1.x, and none that came with 2.x."""
    old_keys = ("data.imgs_per_gpu", "optimizer.paramwise_options", "lr_config.target_lr")
    return any(map(root.find, old_keys)) and not (root.find(BATCH) or root.find(RUNNER))


def _is_segmentor(root: Node) -> bool:
    return "EncoderDecoder" in type_of(root.find("model"))
