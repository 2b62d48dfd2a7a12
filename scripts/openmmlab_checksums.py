"""Prints the checksums of the code with which OpenMMLab's and Det3D's datasets find their samples.

usage: python scripts/openmmlab_checksums.py FOLDER...   (each holds a stock mmdet, mmrotate, …)
"""

import sys
import textwrap
from pathlib import Path

from lrviz.trainers.openmmlab.code.dataset_code import SAMPLERS, class_checksums, loading_checksums
from lrviz.trainers.openmmlab.code.traits import Code
from lrviz.trainers.openmmlab.config.datasets import CBGS, REPEAT
from lrviz.trainers.openmmlab.data import FORMATS
from lrviz.workspace.checkout import Checkout

codes = [Code(Checkout(Path(folder)), "tools/train.py") for folder in sys.argv[1:]]
names = (*FORMATS, CBGS, REPEAT, *SAMPLERS)
found = {each for code in codes for name in names for _, each in loading_checksums(code, name)}
found |= {each for code in codes for _, each in class_checksums(code, "NuScenesDataset")}
print(textwrap.fill(" ".join(sorted(found)), 100))
