"""Reads the user's copy of PointRCNN, and never runs it."""

import ast
import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from lrviz.trainers.common import Launch, Tree
from lrviz.workspace.checkout import Checkout, checkout_around, script_text
from lrviz.workspace.memory import remembered
from lrviz.workspace.syntax import changed_definitions

SCRIPT = "tools/train_rcnn.py"
_DEFAULTS_FILE = "lib/config.py"
_STOCK_SCHEDULE = {
    (SCRIPT, "create_scheduler"): 0x0F5171B2,
    ("tools/train_utils/learning_schedules_fastai.py", "OneCycle"): 0x2586C748,
}
# By file, without spaces: the parts of upstream's code that the count relies on.
_STOCK_READING = {
    SCRIPT: ("DATA_PATH=os.path.join('../','data')", "KittiRCNNDataset(root_dir=DATA_PATH,"),
    "lib/datasets/kitti_dataset.py": (
        "root_dir,'KITTI','object',",
        "root_dir,'KITTI','ImageSets',split+'.txt'",
        "self.imageset_dir,'label_2'",
    ),
    "lib/datasets/kitti_rcnn_dataset.py": (
        "('Background','Car')",
        "ifidx<10000:label_file=os.path.join(self.label_dir,'%06d.txt'%idx)",
        "iflen(obj_list)==0:continue",
        "obj.cls_typenotintype_whitelist",
    ),
}


@dataclass(frozen=True, eq=False, repr=False)
class Traits:
    """What the checkout around a config does. Without one, the answers are upstream's."""

    _checkout: Checkout | None

    @property
    def root(self) -> Path | None:
        """The checkout's top folder."""
        return self._checkout.root if self._checkout else None

    @property
    def own_defaults(self) -> Mapping[str, Any]:
        """The keys of TRAIN that the checkout declares, with their values."""
        return _read_defaults(self._checkout) if self._checkout else {}

    @property
    def changed_parts(self) -> list[str]:
        """The functions and classes of the schedule that differ from upstream's."""
        return changed_definitions(self._checkout, _STOCK_SCHEDULE) if self._checkout else []

    def names_optimizer(self, name: str) -> bool:
        return self._checkout is not None and repr(name) in self._checkout.text(SCRIPT)

    @property
    def reads_data_differently(self) -> bool:
        """Whether the checkout has changed where the frames are, or which ones it keeps."""
        if self._checkout is None:
            return False
        for file, stock_parts in _STOCK_READING.items():
            code = "".join(self._checkout.uncommented(file).replace('"', "'").split())
            if code and not all(part in code for part in stock_parts):
                return True
        return False


def read_traits(tree: Tree, launch: Launch) -> Traits:
    return Traits(checkout_around(tree.document.source.path, _is_checkout))


def names_train_mode(script: str, mode: str) -> bool:
    """Tell whether the script that a command starts knows this value of --train_mode."""
    return bool(re.search(f"['\"]{re.escape(mode)}['\"]", script_text(script)))


def _is_checkout(folder: Path) -> bool:
    return (folder / SCRIPT).is_file() and (folder / _DEFAULTS_FILE).is_file()


@remembered
def _read_defaults(checkout: Checkout) -> Mapping[str, Any]:
    found: dict[str, Any] = {}
    code = checkout.text(_DEFAULTS_FILE)
    for name, text in re.findall(r"(?m)^__C\.TRAIN\.(\w+) *= *(.*)", code):
        found[name] = None  # for a value that is computed
        with suppress(ValueError, SyntaxError):
            found[name] = ast.literal_eval(text)
    return found
