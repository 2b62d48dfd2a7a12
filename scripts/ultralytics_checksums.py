"""Prints the checksums of the assignments that set Ultralytics' schedule.

usage: python scripts/ultralytics_checksums.py FOLDER...   (each holds a stock `ultralytics`)
"""

import sys
from pathlib import Path

from lrviz.trainers.ultralytics.code.package import schedule_code
from lrviz.workspace.checkout import Checkout
from lrviz.workspace.syntax import checksum

found = {checksum([node]) for name in sys.argv[1:] for node in schedule_code(Checkout(Path(name)))}
print(", ".join(f"0x{each:08X}" for each in sorted(found)))
