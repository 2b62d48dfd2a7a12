"""What the tests share: the command as a user calls it, and whole configs to vary."""

import csv
import io
import json
import os
import subprocess
import sys
from pathlib import Path

from click.testing import CliRunner

from lrviz.cli import main
from lrviz.quoting import shell_line

ROOT = Path(__file__).parent.parent
DATA = ROOT / "tests/data"
SAMPLES = ROOT / "sample_configs"

_OPENPCDET = {
    "BATCH_SIZE_PER_GPU": "5",
    "NUM_EPOCHS": "100",
    "OPTIMIZER": "adam_onecycle",
    "LR": "0.003",
    "WEIGHT_DECAY": "0.01",
    "MOMENTUM": "0.9",
    "MOMS": "[0.95, 0.85]",
    "PCT_START": "0.3",
    "DIV_FACTOR": "10",
    "DECAY_STEP_LIST": "[35, 45]",
    "LR_DECAY": "0.1",
    "LR_CLIP": "0.0000001",
    "LR_WARMUP": "False",
    "WARMUP_EPOCH": "1",
    "GRAD_NORM_CLIP": "10",
}
_DOTA = {
    "lr": "0.0005",
    "lr_step": "'45,52'",
    "lr_factor": "0.1",
    "warmup": "true",
    "warmup_lr": "0.00005",
    "warmup_step": "1000",
    "begin_epoch": "0",
    "end_epoch": "60",
    "RESUME": "false",
    "FLIP": "false",
    "BATCH_IMAGES": "1",
    "END2END": "true",
}


def _section(name, keys):
    return f"{name}:\n" + "".join(f"  {k}: {v}\n" for k, v in keys.items() if v is not None)


def openpcdet(**changes):
    """A whole config with keys replaced, added or, for None, left out. The section is at line 5."""
    head = "DATA_CONFIG:\n  DATASET: KittiDataset\nMODEL:\n  NAME: PointPillar\n"
    return head + _section("OPTIMIZATION", _OPENPCDET | changes)


def dota(symbol="resnet_v1_101_rcnn", gpus="'0'", top="", **changes):
    return f"symbol: {symbol}\ngpus: {gpus}\n{top}" + _section("TRAIN", _DOTA | changes)


def det3d(batch):
    return (
        "model = dict(type='PointPillars')\n"
        f"data = dict(samples_per_gpu={batch}, train=dict(type='WaymoDataset'))\n"
        "optimizer = dict(type='adam', amsgrad=0.0, wd=0.01, fixed_wd=True)\n"
        "lr_config = dict(type='one_cycle', lr_max=0.003, moms=[0.95, 0.85], div_factor=10.0,"
        " pct_start=0.4)\n"
        "total_epochs = 6\n"
    )


def write(content, name="config.yaml"):
    """Writes a file into the test's own folder, and gives its name."""
    path = Path(name)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return name


def cli(*args, stdin=None):
    """Runs the command in this process. An exception fails the test, as a traceback would."""
    return CliRunner().invoke(main, list(map(str, args)), input=stdin, catch_exceptions=False)


def command(*args):
    return [sys.executable, "-m", "lrviz", *map(str, args)]


def process(*args, env=None, **more):
    """Runs the command as a process of its own."""
    environment = os.environ | (env or {})
    return subprocess.run(command(*args), capture_output=True, env=environment, timeout=120, **more)


def findings(*args):
    return json.loads(cli("audit", *args, "--format", "json").stdout)["findings"]


def rules_by_key(*args):
    return {found["key"]: found["rule"] for found in findings(*args) if found["key"]}


def rows(*args):
    """The CSV of `plot`, as a dict for each row."""
    result = cli("plot", *args, "-o", "-")
    assert result.exit_code == 0, result.stderr
    return list(csv.DictReader(io.StringIO(result.stdout)))


def said(text):
    """Output with its line wrapping undone."""
    return " ".join(text.split())


def corrected_command(finding):
    """The line that `check` prints for a finding."""
    return shell_line(finding.proposal.words)
