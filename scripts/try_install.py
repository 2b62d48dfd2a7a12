"""Runs plot, audit and check with an installed lrviz, away from the checkout.

usage: python scripts/try_install.py PATH_OF_LRVIZ
"""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

from example_project import set_up

CONFIG = "cfgs/my_models/model.yaml"
# Each command, with something that it must print. The run has ⌈250 ÷ 4⌉ × 6 = 378 iterations.
TRIALS = {
    f"plot {CONFIG}": "Wrote model_lr.png",
    f"audit {CONFIG} --samples 250": "1 config checked",
    f"check python train.py --cfg_file {CONFIG} --extra_tag new": "Go: this trains 378 iterations",
}


def try_commands(program: Path) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        root = Path(scratch)
        set_up(root)
        variables = os.environ | {"PATH": f"{root / 'env/bin'}{os.pathsep}{os.environ['PATH']}"}
        for arguments, expected in TRIALS.items():
            command = [program, *arguments.split()]
            printed = subprocess.check_output(command, cwd=root / "tools", env=variables, text=True)
            if expected not in printed:
                sys.exit(f"lrviz {arguments} did not print {expected!r}:\n{printed}")
            print(f"lrviz {arguments}: ok")


if __name__ == "__main__":
    try_commands(Path(sys.argv[1]).absolute())
