"""What the benchmark times: the inputs, and the commands of lrviz and of its peers."""

import re
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

HERE = Path(__file__).absolute().parent
SAMPLES = HERE.parent.parent / "sample_configs"
RUNS = HERE.parent.parent / "tests/data/runs"

Command = tuple[str, ...]

# A batch of 4 for 80 epochs makes these sample counts 74,240, a million and 100 million iterations.
USUAL, MILLION, HUNDRED_MILLION = 3712, 50_000, 5_000_000
MMENGINE = """\
default_scope = 'mmengine'
train_dataloader = dict(batch_size=4, dataset=dict(type='KittiDataset'))
train_cfg = dict(by_epoch=True, max_epochs=80)
optim_wrapper = dict(optimizer=dict(type='AdamW', lr=0.001, betas=(0.95, 0.99)))
default_hooks = dict(param_scheduler=dict(type='ParamSchedulerHook'))
cycle = dict(by_epoch=True, convert_to_iter_based=True)
param_scheduler = [
    dict(type='CosineAnnealingLR', T_max=32, eta_min=0.01, begin=0, end=32, **cycle),
    dict(type='CosineAnnealingLR', T_max=48, eta_min=1e-7, begin=32, end=80, **cycle),
]
"""


class Contest(NamedTuple):
    work: str
    ours: Command
    peer: str
    theirs: Command
    most: float  # the share of the peer's time that is the target


def lrviz(*args: object) -> Command:
    return (str(Path(sys.executable).with_name("lrviz")), *map(str, args))


def plot(config: Path, samples: int, *args: object) -> Command:
    return lrviz("plot", config, "--samples", samples, "--batch-size", 4, "--epochs", 80, *args)


class Work:
    def __init__(self, folder: Path, peers: Path, configs: Path, checkout: Path | None):
        self.folder, self.peers, self.configs = folder, peers.absolute(), configs.absolute()
        self.checkout = checkout and checkout.absolute()
        self.trainers = {
            "OpenPCDet": self.configs / "kitti_models/pointpillar.yaml",
            "DOTA": SAMPLES / "dota_step.yaml",
            "Ultralytics": SAMPLES / "ultralytics_obb.yaml",
            "MMEngine": folder / "mmengine.py",
            "mmcv": SAMPLES / "mmcv_step.py",
        }
        self.trainers["MMEngine"].write_text(MMENGINE)
        self._write_long_run(iterations=250_000)

    def _write_long_run(self, iterations: int) -> None:
        """A recorded log's opening, lengthened, beside a million events from torch's writer."""
        recorded = next((RUNS / "openpcdet").glob("*head-resumed/train_*.log"))
        opening = re.split(r"(?<=\n)(?=.*Train: )", recorded.read_text())[0]
        opening = re.sub(r"(?m)^.*==> .*\n", "", opening)
        opening = re.sub(r"(epochs +)\d+", r"\g<1>100", opening)
        opening = re.sub(r"(dataset: )\d+", rf"\g<1>{iterations * 4 // 100}", opening)
        (self.folder / "run").mkdir()
        (self.folder / "run/train_20200101-000000.log").write_text(opening)
        subprocess.run(
            self.script("write_events", self.folder / "run/tensorboard", iterations), check=True
        )
        verdict = subprocess.run(
            lrviz("verify", self.folder / "run", "--format", "json"), capture_output=True
        )
        if b'"verdict": "match"' not in verdict.stdout:
            sys.exit(f"the long run does not verify: {verdict.stdout[:2000]!r} {verdict.stderr!r}")

    def script(self, *args: object) -> Command:
        return (str(self.peers / "bin/python"), str(HERE / "peers.py"), *map(str, args))

    def vis_scheduler(self, samples: int) -> Command:
        (script,) = self.peers.glob("lib/*/site-packages/mmpretrain/.mim/*/*/vis_scheduler.py")
        config = self.trainers["MMEngine"]
        args = (script, config, "-d", samples, "-s", "./vis.png", "--not-show")
        return (str(self.peers / "bin/python"), *map(str, args))

    def yamllint(self, path: Path) -> Command:
        return (str(self.peers / "bin/yamllint"), str(path))

    def plot(self, trainer: str, samples: int, *args: object) -> Command:
        classes = ("--classes", 15) * (trainer == "Ultralytics")
        return plot(self.trainers[trainer], samples, *classes, *args)

    def contests(self) -> Iterator[Contest]:
        vis = "`vis_scheduler.py`"
        for size, samples, times in (("74,240", USUAL, 6), ("1M", MILLION, 12)):
            ours, theirs = self.plot("MMEngine", samples), self.vis_scheduler(samples)
            yield Contest(f"MMEngine to PNG, {size} iterations", ours, vis, theirs, 1 / times)
        summary = self.plot("MMEngine", USUAL, "--no-file")
        yield Contest("Summary without a picture", summary, vis, self.vis_scheduler(USUAL), 1 / 20)
        for name in self.trainers:
            bare = self.script("bare_figure", 74_240)
            yield Contest(f"{name} to PNG", self.plot(name, USUAL), "bare matplotlib", bare, 1.25)
        for name in ("OpenPCDet", "DOTA"):
            long, usual = self.plot(name, HUNDRED_MILLION), self.plot(name, USUAL)
            yield Contest(f"{name} to PNG, 100M iterations", long, "itself at 74,240", usual, 1.1)
        one, every = self.trainers["OpenPCDet"], self.yamllint(self.configs)
        yield Contest("Audit of 67 configs", lrviz("audit", self.configs), "yamllint", every, 1 / 5)
        yield Contest(
            "Audit of one config", lrviz("audit", one), "yamllint", self.yamllint(one), 1.1
        )
        if self.checkout:
            ours = lrviz("audit", self.checkout)
            yield Contest("Audit with the checkout read", ours, "yamllint, configs alone", every, 1)
        table, loop = self.plot("OpenPCDet", MILLION, "-o", "a.csv"), self.script("csv_loop", 10**6)
        yield Contest("CSV, 1M rows", table, "csv module", loop, 1 / 2)
        loading = self.script("load_events", "run/tensorboard")
        yield Contest(
            "Verify, 1M events", lrviz("verify", "run"), "`EventAccumulator`", loading, 1 / 10
        )

    def survey(self) -> Iterator[tuple[str, Command]]:
        yield "`--help`", lrviz("--help")
        yield "`rules`", lrviz("rules")
        for output in ("a.svg", "a.pdf"):
            yield f"`plot -o {output}`", self.plot("OpenPCDet", USUAL, "-o", output)
        yield "`plot --log`", self.plot("OpenPCDet", USUAL, "--log")
        yield "`plot --format json`", self.plot("OpenPCDet", USUAL, "--format", "json")
        yield (
            "A sweep of four to PNG",
            self.plot("OpenPCDet", USUAL, "--sweep", "samples=1000,2000,3000,4000"),
        )
        yield (
            "A resume to PNG",
            self.plot("OpenPCDet", USUAL, "--resume-epoch", 26, "--before", "batch-size=2"),
        )
        for name in ("Ultralytics", "MMEngine", "mmcv"):
            yield f"{name} to PNG, 100M iterations", self.plot(name, HUNDRED_MILLION)
        yield "CSV, 10M rows", self.plot("OpenPCDet", 10 * MILLION, "-o", "a.csv")
        for format in ("json", "github", "sarif"):
            yield (
                f"Audit of 67 configs as {format}",
                lrviz("audit", self.configs, "--format", format),
            )
        yield "Audit of 67 configs with `--diff`", lrviz("audit", self.configs, "--diff")
        for run in sorted(RUNS.iterdir()):
            yield f"Verify a short {run.name} run", lrviz("verify", min(run.iterdir()))
        yield "Verify 1M events to PNG", lrviz("verify", "run", "-o", "a.png")
        run = f"lrviz.simulate({str(self.trainers['OpenPCDet'])!r}, samples={MILLION})"
        for name, code in {
            "key points": f"{run}.key_points",
            "1M rates as an array": f"{run}.lr",
            "PNG": f"lrviz.save({run}, 'a.png')",
            "audit of 67 configs": f"lrviz.audit({str(self.configs)!r})",
        }.items():
            yield f"Python API: {name}", (sys.executable, "-c", f"import lrviz; {code}")
