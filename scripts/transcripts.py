"""Rewrites the ```console blocks of Markdown files with what their commands print today.

usage: python scripts/transcripts.py FILE...
"""

import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).parent.parent
BLOCK = re.compile(r"(?<=```console\n).*?(?=```)", re.DOTALL)
COMMAND = re.compile(r"^\$ ((?:.*\\\n)*.*)", re.MULTILINE)
CLONE_FOLDERS = ("sample_configs", "tests")


def refresh(markdown: str) -> str:
    """Give a page with the output in each of its console blocks made anew."""
    return BLOCK.sub(lambda block: run_block(block[0]), markdown)


def run_block(block: str) -> str:
    """Run a block's `$` lines in a scratch folder, and give them with their output.

    A block that names a folder of the clone runs beside it. Any other runs in the example project.
    """
    commands = COMMAND.findall(block)
    programs = [str(Path(sys.executable).parent), os.environ["PATH"]]
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        if any(f"{name}/" in command for name in CLONE_FOLDERS for command in commands):
            for name in CLONE_FOLDERS:
                (folder / name).symlink_to(ROOT / name)
        else:
            subprocess.run(
                [sys.executable, ROOT / "scripts/example_project.py", folder], check=True
            )
            programs.insert(0, str(folder / "env/bin"))
            folder /= "tools"
        # The user's own variables, such as CUDA_VISIBLE_DEVICES, would change the output.
        variables = {
            "PATH": os.pathsep.join(programs),
            "HOME": str(Path.home()),
            "COLUMNS": "80",
            "PYTHONIOENCODING": "utf-8",
        }
        lines = []
        for command in commands:
            shell = ["sh", "-c", f"exec 2>&1; {command}"]
            printed = subprocess.run(shell, cwd=folder, env=variables, capture_output=True).stdout
            lines += [f"$ {command}", *printed.decode().rstrip().splitlines()]
    return "".join(f"{line.rstrip()}\n" for line in lines)


if __name__ == "__main__":
    for path in map(Path, sys.argv[1:]):
        path.write_text(refresh(path.read_text(encoding="utf-8")), encoding="utf-8")
