"""Releases that are unpacked, each in a folder of its own, since some share a name."""

import subprocess
import sys
from pathlib import Path


def unpacked(name, version):
    """The package's folder. It is downloaded once, into the environment that runs this."""
    target = Path(sys.prefix, "crosscheck", f"{name}-{version}")
    if not (target / name).is_dir():
        flags = ("-q", "--no-deps", "--no-compile", "--no-build-isolation", "--target", target)
        pip = (sys.executable, "-m", "pip", "install")
        subprocess.run([*pip, *flags, f"{name}=={version}"], check=True)
    return target / name
