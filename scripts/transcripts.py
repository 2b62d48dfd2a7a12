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


def refreshed(markdown: str) -> str:
    return re.sub(r"(?<=```console\n).*?(?=```)", lambda b: _run(b[0]), markdown, flags=re.DOTALL)


def _run(block: str) -> str:
    """Runs a block's `$` lines in a scratch folder that has the samples and the recorded runs."""
    env = os.environ | {"COLUMNS": "80", "PYTHONIOENCODING": "utf-8"}
    env["PATH"] = f"{Path(sys.executable).parent}{os.pathsep}{env['PATH']}"
    lines = []
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "sample_configs").symlink_to(ROOT / "sample_configs")
        Path(folder, "tests").symlink_to(ROOT / "tests")
        for command in re.findall(r"^\$ ((?:.*\\\n)*.*)", block, re.MULTILINE):
            shell = ["sh", "-c", f"exec 2>&1; {command}"]
            printed = subprocess.run(shell, cwd=folder, env=env, capture_output=True).stdout
            lines += [f"$ {command}", *printed.decode().rstrip().splitlines()]
    return "".join(f"{line.rstrip()}\n" for line in lines)


if __name__ == "__main__":
    for path in map(Path, sys.argv[1:]):
        path.write_text(refreshed(path.read_text(encoding="utf-8")), encoding="utf-8")
