"""The checkout around a config. The modules that parse code are imported only if there is one."""

from __future__ import annotations

import os
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from lrviz.config import Node
from lrviz.trainers.common import Launch, Tree, value_of
from lrviz.trainers.common.curve.formula import Formula
from lrviz.workspace.checkout import Checkout, find_checkout_around

if TYPE_CHECKING:
    from lrviz.trainers.pointrcnn.code.training import RcnnTraining

_SCRIPT = "tools/train_rcnn.py"  # is followed where no command names another
# They stand in where the launch has none. No batch divides the samples, so drop_last shows.
_SAMPLES = 3_271
_BATCH = 16
_EPOCHS = 200


class StartedRcnnScript(NamedTuple):
    """A record of the launch: the script that its command starts, its arguments and its mode."""

    path: str
    words: tuple[str, ...]
    mode: str


@dataclass(frozen=True, eq=False, repr=False)
class Traits:
    """What the checkout around a config does. Without one, the answers are upstream's."""

    _checkout: Checkout | None
    _training: RcnnTraining | None = None
    _samples: int = _SAMPLES

    @property
    def root(self) -> Path | None:
        """The checkout's top folder."""
        return self._checkout.root if self._checkout else None

    @property
    def own_defaults(self) -> Mapping[str, Any]:
        """The keys of TRAIN that the checkout declares, with their values."""
        if self._checkout is None:
            return {}
        from lrviz.trainers.pointrcnn.code.definitions import read_defaults

        return read_defaults(self._checkout)

    @property
    def merges_differently(self) -> bool:
        """Whether lib/config.py may take keys or types that upstream's refuses."""
        if self._checkout is None:
            return False
        from lrviz.trainers.pointrcnn.code.definitions import merges_differently

        return merges_differently(self._checkout)

    @property
    def goes_on_to_train(self) -> bool:
        """Whether the script is at hand, and takes this config's optimizer and this mode."""
        return self._training is not None and self._training.goes_on_to_train

    def find_difference(self, stock: Formula, *, has_wrapper: bool) -> str:
        """Say where the script leaves upstream's schedule from scratch, or else return "".

        `has_wrapper` means that the config's optimizer gets its rate through OptimWrapper.
        """
        if not (self._checkout and self._training):
            return ""
        from lrviz.trainers.pointrcnn.code.definitions import find_changed_wrapper

        if has_wrapper and (place := find_changed_wrapper(self._checkout)):
            return f"{place}: this OptimWrapper sets the rate in another way"
        difference = self._training.find_difference(stock, self._samples)
        return difference.removeprefix(f"{self._checkout.root}{os.sep}")

    def find_own_reading(self) -> str:
        """Return the place at which the checkout picks its frames unlike upstream, or ""."""
        if self._checkout is None:
            return ""
        from lrviz.trainers.pointrcnn.code.definitions import find_own_sizing

        in_script = self._training.find_own_data() if self._training else ""
        in_script = in_script.removeprefix(f"{self._checkout.root}{os.sep}")
        return in_script or find_own_sizing(self._checkout)


def read_traits(tree: Tree, launch: Launch) -> Traits:
    """Find the checkout around the config, or else around the script, and prepare to read it."""
    started = launch.record(StartedRcnnScript)
    checkout = find_checkout_around(tree.document.source.path, _is_checkout)
    if checkout is None and started and os.path.isfile(started.path):
        checkout = find_checkout_around(Path(started.path), _is_checkout)
    if checkout is None:
        return Traits(None)
    batch = max(1, value_of(launch.batch_size) or _BATCH)
    samples = max(batch, value_of(launch.samples) or _SAMPLES)
    training = _prepare_training(checkout.root, tree.root, launch, batch)
    return Traits(checkout, training, samples)


def takes_mode(started: StartedRcnnScript, config: Node) -> bool:
    """Tell whether the script that a command starts goes on to train in its --train_mode."""
    root = Path(started.path).resolve().parent.parent
    training = _prepare_training(root, config, Launch(records=[started]), _BATCH)
    return training is not None and training.goes_on_to_train


def _prepare_training(root: Path, config: Node, launch: Launch, batch: int) -> RcnnTraining | None:
    """Prepare to follow the launch's script in the checkout at `root`. None if it is missing."""
    started = launch.record(StartedRcnnScript)
    script = os.path.abspath(started.path if started else root / _SCRIPT)
    if not os.path.isfile(script):
        return None
    from lrviz.trainers.pointrcnn.code.training import PointRcnnInvocation, RcnnTraining

    invocation = PointRcnnInvocation(
        script=script,
        root=root,
        words=started.words if started else None,
        mode=started.mode if started else "rpn",
        batch=batch,
        epochs=max(1, value_of(launch.epochs) or _EPOCHS),
    )
    return RcnnTraining(invocation, config)


def _is_checkout(folder: Path) -> bool:
    """Tell whether a folder is the top of a copy of PointRCNN."""
    if not (folder / "lib/config.py").is_file():
        return False
    typical_files = (_SCRIPT, "lib/datasets/kitti_rcnn_dataset.py")
    return any((folder / name).is_file() for name in typical_files)
