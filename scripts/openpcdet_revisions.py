"""Records what lrviz reads in each revision of OpenPCDet: its checksums and its behaviour.

usage: python scripts/openpcdet_revisions.py CLONE > tests/data/openpcdet_revisions.json

The tests hold the checksums in lrviz/trainers/openpcdet/code/stock_code.py against that file.
"""

import json
import subprocess
import sys
import tempfile
from pathlib import Path

from lrviz.trainers.openpcdet.code import stock_code, versions
from lrviz.trainers.openpcdet.curve.modes import MODES
from lrviz.trainers.openpcdet.vocabulary import COSINE
from lrviz.workspace.checkout import Checkout

FILES = ("tools/train_utils", "tools/train.py")
FIRST = "v0.3.0"


def git(clone, *args):
    return subprocess.run(["git", "-C", clone, *args], capture_output=True, check=True).stdout


def record(clone, revision):
    with tempfile.TemporaryDirectory() as folder:
        for name in git(clone, "ls-tree", "-r", "--name-only", revision, *FILES).decode().split():
            path = Path(folder, name)
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(git(clone, "show", f"{revision}:{name}"))
        checkout = Checkout(Path(folder))
        version = versions.version_of(checkout)
        checksums = {
            part: checksum
            for name, mode in MODES.items()
            if name != COSINE or version.has_cosine
            for part, checksum in stock_code.checksums(checkout, name, mode.definitions).items()
        }
    return {"behaves": versions.describe(version), "checksums": checksums}


def main(clone):
    commits = git(
        clone, "log", "--reverse", "--format=%h", "--abbrev=7", f"{FIRST}..", "--", *FILES
    )
    distinct = {}
    for revision in (FIRST, *commits.decode().split()):
        found = record(clone, revision)
        if found not in distinct.values():
            distinct[revision] = found
    print(json.dumps(distinct, indent=1))


if __name__ == "__main__":
    main(sys.argv[1])
