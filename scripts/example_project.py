"""Sets up the small OpenPCDet project in which the manual's examples run.

usage: python scripts/example_project.py FOLDER

Its logs were recorded from the real trainer. Its code, data, checkpoint and environment are
stand-ins that hold only what lrviz reads.
"""

import pickle
import shutil
import sys
import zipfile
from pathlib import Path

DATA = Path(__file__).parent.parent / "tests/data"
RECORDED = DATA / "runs/openpcdet"
FRAMES = 250  # as in the recorded runs, which have 63 iterations in an epoch


def set_up(root: Path) -> None:
    """Write the project into `root`. Its commands run in tools/, with env/bin first on PATH."""
    shutil.copytree(DATA / "example_project", root, dirs_exist_ok=True)
    write_infos(root / "data/kitti")
    write_runs(root / "output/my_models/model")
    write_environment(root / "env")


def write_infos(folder: Path) -> None:
    folder.mkdir(parents=True)
    frames = [{"point_cloud": {"lidar_idx": f"{index:06}"}} for index in range(FRAMES)]
    for split in ("train", "val"):
        (folder / f"kitti_infos_{split}.pkl").write_bytes(pickle.dumps(frames))


def write_runs(folder: Path) -> None:
    """Write two finished runs, and under the default tag one that stopped after two epochs."""
    shutil.copytree(RECORDED / "head-onecycle", folder / "run1")
    shutil.copytree(RECORDED / "head-resumed-larger-batch", folder / "run2")
    checkpoints = folder / "default/ckpt"
    checkpoints.mkdir(parents=True)
    first_log = min((RECORDED / "head-resumed").glob("*.log"))
    shutil.copy(first_log, checkpoints.parent)
    contents = {"epoch": 2, "it": 126, "model_state": {}, "optimizer_state": {"param_groups": []}}
    with zipfile.ZipFile(checkpoints / "checkpoint_epoch_2.pth", "w") as archive:
        archive.writestr("checkpoint/data.pkl", pickle.dumps(contents))


def write_environment(folder: Path) -> None:
    """Write a Python environment with torch's metadata, and programs that do nothing."""
    metadata = folder / "lib/python3.8/site-packages/torch-2.1.2.dist-info/METADATA"
    metadata.parent.mkdir(parents=True)
    metadata.write_text("Name: torch\nVersion: 2.1.2\n")
    (folder / "pyvenv.cfg").write_text("include-system-site-packages = false\n")
    (folder / "bin").mkdir()
    for program in ("python", "sbatch"):
        (folder / "bin" / program).touch(mode=0o755)


if __name__ == "__main__":
    set_up(Path(sys.argv[1]))
