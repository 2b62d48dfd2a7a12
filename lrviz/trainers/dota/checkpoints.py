"""Where the scripts keep their checkpoints."""

import re
from pathlib import Path

from lrviz.trainers.common import Tree
from lrviz.trainers.dota.config.scripts import SECOND_STAGE, DotaScript
from lrviz.trainers.dota.vocabulary import key


def stem_of(tree: Tree) -> Path:
    """Their path up to their number, from the folder that training starts in."""
    root, config = tree.root, Path(tree.document.source.name).name.partition(".")[0]
    sets = str(root.get("dataset.image_set", "2007_trainval")).replace("+", "_")
    folder = Path(str(root.get("output_path", "")), config, sets)
    return folder / f"{root.get(key('model_prefix'), '')}-"


def saved_under(stem: Path, script: DotaScript) -> dict[int, Path]:
    """Those that are there, by their finished epochs."""
    # Upstream's second-stage scripts ignore model_prefix, and their forks do not.
    names = (stem.name, "rcnn-", "rfcn-") if script is SECOND_STAGE else (stem.name,)
    pattern = re.compile(rf"(?:{'|'.join(map(re.escape, names))})(\d{{4}})\.params")
    found = ((pattern.fullmatch(path.name), path) for path in sorted(stem.parent.glob("*.params")))
    return {int(number[1]): path for number, path in found if number}
