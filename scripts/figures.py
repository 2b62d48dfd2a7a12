"""Draws the pictures of a Markdown page, by running its ```sh and ```python blocks.

usage: python scripts/figures.py PAGE FOLDER
"""

import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path

from PIL import Image

ROOT = Path(__file__).parent.parent
_PROGRAMS = {"sh": ["sh", "-ec"], "python": [sys.executable, "-c"]}


def draw(page: Path, folder: Path) -> None:
    env = os.environ | {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
    blocks = re.findall(r"```(sh|python)\n(.*?)```", page.read_text(encoding="utf-8"), re.DOTALL)
    with tempfile.TemporaryDirectory() as scratch:
        Path(scratch, "sample_configs").symlink_to(ROOT / "sample_configs")
        for language, code in blocks:
            command = [*_PROGRAMS[language], code]
            subprocess.run(command, cwd=scratch, env=env, stdout=subprocess.DEVNULL, check=True)
        for path in Path(scratch).glob("*.png"):
            with Image.open(path) as picture:  # a palette keeps the repository small
                picture.convert("RGB").quantize(256).save(folder / path.name, optimize=True)


if __name__ == "__main__":
    draw(*map(Path, sys.argv[1:]))
