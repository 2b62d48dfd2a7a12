"""Where the scripts keep their checkpoints."""

import re
from pathlib import Path

from lrviz.trainers.common import Tree
from lrviz.trainers.dota.config.scripts import SECOND_STAGE, DotaScript
from lrviz.trainers.dota.vocabulary import key


def find_checkpoint_stem(tree: Tree) -> Path:
    """Return the path of a config's checkpoints up to their number, as in output/cfg/train/e2e-.

    It counts from the folder that training starts in.
    """
    root = tree.root
    config_name = Path(tree.document.source.name).name.partition(".")[0]
    image_sets = str(root.get("dataset.image_set", "2007_trainval")).replace("+", "_")
    folder = Path(str(root.get("output_path", "")), config_name, image_sets)
    return folder / f"{root.get(key('model_prefix'), '')}-"


def list_checkpoints(stem: Path, script: DotaScript) -> dict[int, Path]:
    """Find the files STEM0007.params on the disk. Return them by their finished epochs."""
    prefixes = [stem.name]
    if script is SECOND_STAGE:
        # Upstream's second-stage scripts ignore model_prefix, and their forks do not.
        prefixes += ["rcnn-", "rfcn-"]
    any_prefix = "|".join(map(re.escape, prefixes))
    pattern = re.compile(rf"(?:{any_prefix})(?P<epochs>\d{{4}})\.params")
    checkpoints = {}
    for path in sorted(stem.parent.glob("*.params")):
        if match := pattern.fullmatch(path.name):
            checkpoints[int(match["epochs"])] = path
    return checkpoints
