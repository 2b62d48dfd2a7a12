"""Prints the checksums of the code with which OpenMMLab's and Det3D's datasets find their samples.

usage: python scripts/openmmlab_checksums.py FOLDER...   (each holds a stock mmdet, mmrotate, …)
"""

import sys
import textwrap
from pathlib import Path

from lrviz.trainers.openmmlab.code.dataset_code import SAMPLERS, class_checksums, loading_checksums
from lrviz.trainers.openmmlab.config.datasets import CBGS, REPEAT
from lrviz.trainers.openmmlab.data.formats import CLASSIFICATION, FORMATS, SEGMENTATION
from lrviz.workspace.checkout import Checkout

names = (*FORMATS, *CLASSIFICATION, *SEGMENTATION, CBGS, REPEAT, *SAMPLERS)
found: set[str] = set()
for folder in sys.argv[1:]:
    checkout = Checkout(Path(folder))
    found |= {each for name in names for _, each in loading_checksums(checkout, name)}
    found |= {each for _, each in class_checksums(checkout, "NuScenesDataset")}
print(textwrap.fill(" ".join(sorted(found)), 100))
