"""A fork's own training script. The checkout is made up, and the rates are worked out by hand."""

import json
import math
from pathlib import Path
from unittest.mock import Mock

import pytest
from support import cli, findings, openpcdet, said, write

import lrviz
from lrviz.trainers.openpcdet.code import following

SCRIPT = """\
import argparse
import glob
import torch
from pathlib import Path
from pcdet.config import cfg, cfg_from_yaml_file
from pcdet.datasets import build_dataloader
from train_utils.optimization import build_optimizer, build_scheduler
from train_utils.train_utils import train_model

def main():
    parser = argparse.ArgumentParser()
    parser.add_argument('--cfg_file')
    parser.add_argument('--epochs', type=int)
    parser.add_argument('--batch_size', type=int)
    parser.add_argument('--ckpt')
    parser.add_argument('--launcher', default='none')
    args = parser.parse_args()
    cfg_from_yaml_file(args.cfg_file, cfg)
    gpus = 1 if args.launcher == 'none' else torch.cuda.device_count()
    batch = args.batch_size // gpus if args.batch_size else cfg.OPTIMIZATION.BATCH_SIZE_PER_GPU
    epochs = args.epochs or cfg.OPTIMIZATION.NUM_EPOCHS
    # EDIT
    loader = build_dataloader(cfg.DATA_CONFIG, batch, gpus > 1)
    model = torch.nn.Linear(1, 1)
    optimizer = build_optimizer(model, cfg.OPTIMIZATION)
    it, first = 0, 0
    if args.ckpt:
        it, first = model.load_params_with_optimizer(args.ckpt, optimizer=optimizer)
    scheduler = build_scheduler(optimizer, len(loader), epochs, cfg.OPTIMIZATION)
    train_model(model, optimizer, loader, scheduler, first, epochs, it)

if __name__ == '__main__':
    main()
"""
LOADERS = """\
import torch
from torch.utils.data import DataLoader, Dataset, DistributedSampler

class Frames(Dataset):
    pass

def build_dataloader(dataset_cfg, batch_size, dist):
    frames = Frames(dataset_cfg)
    sampler = DistributedSampler(frames) if dist else None
    return DataLoader(frames, batch_size, sampler=sampler, drop_last=False)
"""
BUILDERS = """\
import math
from torch import optim
from torch.optim import lr_scheduler

class Cycle:
    def __init__(self, optimizer, total, cfg):
        self.optimizer, self.total, self.cfg = optimizer, total, cfg

    def step(self, it):
        low, peak = self.cfg.LR / self.cfg.DIV_FACTOR, int(self.cfg.PCT_START * self.total)
        high, least = self.cfg.MOMS
        if it < peak:
            done = (1 - math.cos(math.pi * it / peak)) / 2
            lr, beta = low + (self.cfg.LR - low) * done, high + (least - high) * done
        else:
            left = (1 + math.cos(math.pi * (it - peak) / (self.total - peak))) / 2
            end = low / 1e4
            lr, beta = end + (self.cfg.LR - end) * left, high + (least - high) * left
        for group in self.optimizer.param_groups:
            group['lr'] = lr
            group['betas'] = (beta, 0.99)

def build_optimizer(model, cfg):
    if cfg.OPTIMIZER in ('adam_onecycle', 'adamw'):
        return optim.AdamW(model.parameters(), lr=cfg.LR)
    raise NotImplementedError

def build_scheduler(optimizer, per_epoch, epochs, cfg):
    if cfg.OPTIMIZER == 'adamw':
        return lr_scheduler.LambdaLR(optimizer, lambda it: 1 - it / (per_epoch * epochs))
    return Cycle(optimizer, per_epoch * epochs, cfg)
"""
LOOP = """\
def train_model(model, optimizer, loader, scheduler, first, epochs, it):
    for epoch in range(first, epochs):
        for batch in loader:
            scheduler.step(it)
            model(batch).backward()
            optimizer.step()
            it += 1
"""
FILES = {
    "tools/train.py": SCRIPT,
    "pcdet/datasets/__init__.py": LOADERS,
    "tools/train_utils/optimization/__init__.py": BUILDERS,
    "tools/train_utils/train_utils.py": LOOP,
}
CONFIG = "tools/cfgs/model.yaml"
LAMBDA = "lr_scheduler.LambdaLR(optimizer, lambda it: 1 - it / (per_epoch * epochs))"
STEP = "            scheduler.step(it)\n"
HALVES = "        if epoch % 4 == 3:\n            optimizer.param_groups[0]['lr'] *= 0.5\n"
WARMS_UP = "            if it < 7:\n                optimizer.param_groups[0]['lr'] *= it / 7\n"
AGAIN = "    train_model(model, optimizer, loader, scheduler, 0, 2, 0)\n"
AFTER_EPOCH = {STEP: "", "            it += 1\n": "            it += 1\n        scheduler.step()\n"}

BODY = LOOP[LOOP.index(STEP) :]
OPTIMIZER = "    optimizer = build_optimizer(model, cfg.OPTIMIZATION)\n"


def accumulate(condition, *steps):
    """Replace the body of the batch loop with one that steps only under a condition."""
    lines = ["it += 1", f"if {condition}:", *(f"    {step}" for step in steps)]
    return {BODY: "".join(f"            {line}\n" for line in lines)}


def fork(changes=None, **keys):
    """Write the checkout with some of its text replaced: 10 epochs at LR 0.003, 5 to a batch."""
    changes = dict(changes or {})
    unused = set(changes)
    for name, text in FILES.items():
        for old, new in changes.items():
            if old in text:
                unused.discard(old)
                text = text.replace(old, new)
        write(text, name)
    assert not unused
    return write(openpcdet(**{"NUM_EPOCHS": 10, **keys}), CONFIG)


def plot(config=CONFIG, *options):
    result = cli("plot", config, "--samples", 100, *options, "--format", "json")
    assert result.exit_code == 0, result.output
    return json.loads(result.stdout)


def list_uncertainties(report):
    return [
        entry["message"] for entry in report["findings"] if entry["rule"] == "uncertain-schedule"
    ]


def peak(report):
    return report["key_points"]["lr_max"]["lr"]


@pytest.mark.parametrize(
    "changes",
    [
        {},
        {"# EDIT": "print(f'{epochs} epochs'); logger.info(vars(args)); cfg.MODEL.SEED = now()"},
        {"            it += 1\n": "            it = 1 + it\n            if slow(): save(it)\n"},
        {"1 - it / (per_epoch * epochs)": "mystery(it)"},  # another optimizer's branch
    ],
)
def test_a_change_that_does_not_matter_leaves_the_stock_curve_certain(changes):
    report = plot(fork(changes))
    assert (report["certain"], report["iterations"]) == (True, 200)
    assert report["key_points"]["low_lr"]["origin"] == "= LR / DIV_FACTOR"


@pytest.mark.parametrize(
    ("changes", "iterations", "highest"),
    [
        ({"# EDIT": "cfg.OPTIMIZATION.LR *= 10"}, 200, 0.03),
        ({"# EDIT": "cfg.OPTIMIZATION['LR'] = 0.001 * batch"}, 200, 0.005),
        ({"# EDIT": "epochs = epochs * 2"}, 400, 0.003),
        ({"'--epochs', type=int": "'--epochs', type=int, default=50"}, 1000, 0.003),
        ({"'--batch_size', type=int": "'--batch_size', type=int, default=8"}, 130, 0.003),
        ({"# EDIT": "batch = 8", "drop_last=False": "drop_last=True"}, 120, 0.003),
        ({"for batch in loader:": "for batch in range(len(loader) // 2):"}, 100, 0.003),
    ],
)
def test_an_edit_on_the_way_gives_the_real_curve(changes, iterations, highest):
    report = plot(fork(changes))
    assert (report["certain"], report["iterations"]) == (True, iterations)
    assert peak(report) == pytest.approx(highest)


def test_the_summary_names_the_line_of_an_edit():
    output = cli(
        "plot", fork({"# EDIT": "cfg.OPTIMIZATION.LR *= 2"}), "--samples", 100, "--no-file"
    )
    assert "train.py:22 sets LR to 0.006" in said(output.stdout)


def cosine(done):
    return (1 + math.cos(math.pi * done)) / 2


@pytest.mark.parametrize(
    ("changes", "share"),
    [
        ({}, lambda t: 1 - t / 200),
        # Stepped after the optimizer, so each rate comes one iteration late.
        (
            {STEP: "", "            it +=": f"{STEP}            it +="},
            lambda t: 1 - max(t - 1, 0) / 200,
        ),
        ({"step(it)\n            model": "step()\n            model"}, lambda t: 1 - (t + 1) / 200),
        (
            {"step(it)\n            model": "step(epoch)\n            model"},
            lambda t: 1 - t // 20 / 200,
        ),
        (
            {LAMBDA: "lr_scheduler.MultiStepLR(optimizer, [6, 8])", **AFTER_EPOCH},
            lambda t: 0.1 ** ((t >= 120) + (t >= 160)),
        ),
        (
            {LAMBDA: "lr_scheduler.CosineAnnealingLR(optimizer, epochs)", **AFTER_EPOCH},
            lambda t: cosine(t // 20 / 10),
        ),
        (
            {LAMBDA: "lr_scheduler.CosineAnnealingWarmRestarts(optimizer, 50)"},
            lambda t: cosine(t % 50 / 50),
        ),
        (
            {STEP: "", "        for batch": f"{HALVES}        for batch"},
            lambda t: 0.5 ** ((t // 20 + 1) // 4),
        ),
        (
            {STEP: STEP + WARMS_UP},
            lambda t: (1 - t / 200) * min(t / 7, 1),
        ),
        # Gradient accumulation: the scheduler counts the optimizer's steps, across epochs.
        (
            accumulate("it % 3 == 0", "optimizer.step()", "scheduler.step()"),
            lambda t: 1 - t // 3 / 200,
        ),
        # The last two batches of an epoch make a seventh step.
        (
            accumulate(
                "(it - 1) % 20 % 3 == 2 or it % len(loader) == 0",
                "optimizer.step()",
                "scheduler.step()",
            ),
            lambda t: 1 - (t // 20 * 7 + t % 20 // 3) / 200,
        ),
        # A rate that is set now and then holds in between.
        ({STEP: f"            if it % 7 == 0:\n    {STEP}"}, lambda t: 1 - t // 7 * 7 / 200),
        (
            {STEP: "            if it % 30 == 29: optimizer.param_groups[0]['lr'] *= 0.5\n"},
            lambda t: 0.5 ** ((t + 1) // 30),
        ),
    ],
)
def test_a_forks_own_schedule_is_drawn_exactly(changes, share):
    config = fork(changes, OPTIMIZER="adamw")
    run = lrviz.simulate(config, samples=100)
    assert list(run.lr) == pytest.approx(
        [0.003 * share(t) for t in range(200)], rel=1e-12, abs=1e-18
    )
    assert list(run.momentum) == [0.9] * 200
    assert plot(config)["certain"]


@pytest.mark.parametrize(
    ("changes", "t", "lr"),
    [
        ({"low / 1e4": "low / 1e2"}, 199, 3e-6 + (0.003 - 3e-6) * cosine(139 / 140)),
        ({"group['lr'] = lr": "group['lr'] = max(lr, 1e-6)"}, 199, 1e-6),
        ({"group['lr'] = lr": "group['lr'] = 0.5 if it == 133 else lr"}, 133, 0.5),
    ],
)
def test_a_small_change_to_the_cycle_is_not_taken_for_the_stock_one(changes, t, lr):
    assert lrviz.simulate(fork(changes), samples=100).lr[t] == pytest.approx(lr)


@pytest.mark.parametrize(
    ("changes", "expected_text"),
    [
        ({"# EDIT": "cfg.OPTIMIZATION.LR = tune()"}, "train.py:22"),
        ({"# EDIT": "if has_time(): epochs = 99"}, "train.py:22: the number of epochs depends on"),
        ({"# EDIT": "import tuning; tuning.apply(cfg)"}, "train.py:22"),
        ({STEP: f"            if loss_is_low():\n    {STEP}"}, "train_utils.py:4"),
        (
            {"            it += 1\n": "            it += 1\n            if done(): break\n"},
            "train_utils.py",
        ),
        (
            {"return Cycle(": "return lr_scheduler.ReduceLROnPlateau("},
            "ReduceLROnPlateau",
        ),
        (
            {"\nif __name__": f"{AGAIN}if __name__"},
            "more than one loop",
        ),
    ],
)
def test_what_cannot_be_followed_is_uncertain_and_names_its_line(changes, expected_text):
    report = plot(fork(changes))
    assert not report["certain"]
    assert expected_text in " ".join(list_uncertainties(report))


def test_an_optimizer_that_the_fork_refuses_is_an_error_and_its_own_is_not():
    assert cli("audit", fork(OPTIMIZER="lion")).exit_code == 1
    assert cli("audit", fork(OPTIMIZER="adamw")).exit_code == 0


def test_a_key_that_the_forks_schedule_does_without_is_not_missing():
    report = plot(fork(OPTIMIZER="adamw", MOMS=None, DECAY_STEP_LIST=None))
    assert [entry for entry in report["findings"] if entry["severity"] == "error"] == []


@pytest.mark.parametrize(
    ("step", "first_share"),
    # A scheduler that counts its own steps starts again, as this script does not restore it.
    [("step(it)", 1 - 80 / 200), ("step()", 1 - 1 / 200)],
)
def test_a_forks_own_schedule_resumes_where_its_scheduler_does(step, first_share):
    config = fork({"step(it)\n            model": f"{step}\n            model"}, OPTIMIZER="adamw")
    report = plot(config, "--resume-epoch", 4)
    assert (report["certain"], report["first_iteration"], report["iterations"]) == (True, 80, 120)
    assert report["key_points"]["low_lr"]["lr"] == pytest.approx(0.003 * first_share)


def test_the_options_reach_a_script_that_scales_its_rate():
    config = fork({"# EDIT": "cfg.OPTIMIZATION.LR *= gpus * batch / 16"})
    report = plot(config, "--gpus", 2, "--batch-size", 8, "--epochs", 3)
    assert (report["iterations"], peak(report)) == (39, pytest.approx(0.0015))


def test_a_script_of_any_name_is_followed_with_its_default_config(monkeypatch):
    fork({"'--cfg_file')": "'--cfg_file', default='cfgs/model.yaml')", "# EDIT": "epochs = 3"})
    Path("tools/train.py").rename("tools/test_idea.py")
    assert plot()["iterations"] == 60
    monkeypatch.chdir("tools")
    checked = lrviz.check("python test_idea.py", samples=100, torch="2.1")
    assert checked.simulation.iterations == 60, checked


def test_a_script_that_only_evaluates_is_refused_whatever_its_name(monkeypatch):
    fork()
    write("import torch\nmodel = torch.load('a.pth')\nmodel.eval()\n", "tools/train_eval.py")
    monkeypatch.chdir("tools")
    result = cli("check", "python", "train_eval.py", "--cfg_file", "cfgs/model.yaml")
    assert (result.exit_code, "not a training script" in said(result.stdout)) == (2, True)


@pytest.mark.parametrize(("edit", "is_uncertain"), [("epochs = 2 * epochs", True), ("pass", False)])
def test_another_script_that_may_be_meant_matters_only_if_it_differs(edit, is_uncertain):
    config = fork(CONTRAST=1)
    write(SCRIPT.replace("# EDIT", f"cfg.OPTIMIZATION.CONTRAST; {edit}"), "tools/contrast.py")
    assert (
        any("contrast.py" in message for message in list_uncertainties(plot(config)))
        == is_uncertain
    )
    assert list_uncertainties(plot(fork())) == []


@pytest.mark.parametrize(("visible", "status"), [("0", 0), ("0,1", 1)])
def test_a_script_that_names_its_own_group_needs_no_launcher_on_one_gpu(
    visible, status, monkeypatch
):
    join = "torch.distributed.init_process_group(init_method=url, rank=0, world_size=gpus)"
    fork({"# EDIT": join})
    monkeypatch.chdir("tools")
    command = f"CUDA_VISIBLE_DEVICES={visible} python train.py --cfg_file cfgs/model.yaml"
    command += " --launcher pytorch"
    assert lrviz.check(command, samples=100, torch="2.1").status() == status


def test_an_audit_follows_each_config_with_its_own_values():
    fork({"# EDIT": "if cfg.OPTIMIZATION.LR > 0.01: epochs = guess()"})
    write(openpcdet(LR=0.02), "tools/cfgs/fast.yaml")
    uncertain = [entry for entry in findings("tools/cfgs") if entry["rule"] == "uncertain-schedule"]
    assert len(uncertain) == 1
    assert "fast.yaml" in json.dumps(uncertain)


def summary(config):
    return said(cli("plot", config, "--samples", 100, "--no-file").stdout)


def test_accumulation_is_certain_without_a_sample_count():
    changes = accumulate("it % 3 == 0", "optimizer.step()", "scheduler.step()")
    rules = [entry["rule"] for entry in findings(fork(changes, OPTIMIZER="adamw"))]
    assert not {"uncertain-schedule", "cannot-simulate"} & set(rules)


def test_a_counter_under_an_unknown_condition_is_not_followed():
    changes = accumulate("it % 3 == 0", "optimizer.step()", "if is_finite(): scheduler.step()")
    result = cli("plot", fork(changes, OPTIMIZER="adamw"), "--samples", 100, "--no-file")
    assert result.exit_code == 2
    assert "train_utils.py:7: the rate depends on" in said(result.output)


def test_of_two_optimizers_the_one_of_the_section_is_drawn():
    other = "    other = build_optimizer(model, cfg.AUXILIARY)\n"
    changes = {
        OPTIMIZER: other + OPTIMIZER,
        "epochs, it)\n": "epochs, it, other)\n",
        "epochs, it):": "epochs, it, other):",
        STEP: "            other.step()\n" + STEP,
    }
    config = fork(changes, OPTIMIZER="adamw")
    write(f"{Path(config).read_text()}AUXILIARY: {{OPTIMIZER: adamw, LR: 0.5}}\n", CONFIG)
    assert lrviz.simulate(config, samples=100).lr[50] == pytest.approx(0.003 * 0.75)
    assert plot(config)["certain"]
    assert "train_utils.py:4 steps another optimizer" in summary(config)


def test_a_choice_between_two_optimizers_is_uncertain():
    step = "(optimizer if epoch < 5 else other).step()"
    other = "    import torch; other = torch.optim.SGD(model.parameters(), lr=1.0)\n"
    report = plot(fork({"optimizer.step()": step, "    for epoch": f"{other}    for epoch"}))
    assert "one of two optimizers" in " ".join(list_uncertainties(report))


def test_a_script_that_reads_another_section_does_not_make_the_curve_certain():
    config = fork({"cfg.OPTIMIZATION": "cfg.STAGE"})
    text = Path(config).read_text()
    section = text[text.index("OPTIMIZATION:") :]
    write(text + section.replace("OPTIMIZATION", "STAGE"), CONFIG)
    assert not plot(config)["certain"]


def test_the_summary_says_that_only_the_first_group_is_drawn():
    groups = "[{'params': model.a()}, {'params': model.b(), 'lr': cfg.LR / 10}]"
    assert "2 parameter groups" in summary(fork({"model.parameters()": groups}, OPTIMIZER="adamw"))
    assert "parameter groups" not in summary(fork(OPTIMIZER="adamw"))


def test_an_own_schedule_names_the_keys_of_each_phase():
    factor = "1 / cfg.DIV_FACTOR if it < 40 else 1 if it < 100 else cfg.LR_DECAY"
    config = fork({"1 - it / (per_epoch * epochs)": factor}, OPTIMIZER="adamw", LR_DECAY=0.2)
    report = plot(config)
    origins = [point["origin"] for point in report["key_points"].values()]
    assert origins == ["= LR / DIV_FACTOR", "= LR", "= LR × LR_DECAY"]
    assert summary(config).count("LR, DIV_FACTOR") == 1


def test_a_builder_from_a_package_that_is_not_at_hand_is_not_taken_for_upstreams():
    changes = {"from train_utils.optimization": "from base.tools.train"}
    assert "train.py:7: lrviz cannot find base.tools.train" in " ".join(
        list_uncertainties(plot(fork(changes)))
    )
    assert cli("audit", fork(changes, OPTIMIZER="AdamW")).exit_code == 0


def test_a_builder_in_another_project_of_the_repository_is_followed(monkeypatch):
    for name in ("README.md", "detection/setup.py", "shared/setup.py"):
        write("", name)
    write(BUILDERS, "shared/solvers.py")
    monkeypatch.chdir("detection")
    config = fork({"from train_utils.optimization": "from solvers"}, OPTIMIZER="adamw")
    assert lrviz.simulate(config, samples=100).lr[50] == pytest.approx(0.003 * 0.75)


def loop_over(iterations):
    body = "        scheduler.step(it)\n        optimizer.step()\n"
    return {LOOP.partition("\n")[2]: f"    for it in range(it, {iterations}):\n{body}"}


def test_one_loop_over_all_iterations_is_followed():
    config = fork(
        loop_over("2 * epochs * len(loader)") | {"1 - it /": "2 - it /"}, OPTIMIZER="adamw"
    )
    run = lrviz.simulate(config, samples=100)
    assert list(run.lr) == pytest.approx([0.003 * (2 - t / 200) for t in range(400)])
    assert plot(config)["certain"]
    assert plot(fork(loop_over("epochs * len(loader)")))["certain"]


@pytest.mark.parametrize(
    "iterations", ["500", "epochs * len(loader) + 7", "min(epochs * len(loader), 160)", "ask()"]
)
def test_one_loop_that_is_not_sized_in_epochs_is_uncertain(iterations):
    assert not plot(fork(loop_over(iterations)))["certain"]


def test_a_stock_cycle_that_is_stepped_ahead_of_time_keeps_its_name():
    changes = {
        STEP: "",
        "            it += 1\n": f"            it += 1\n{STEP}",
        "    for epoch": "    scheduler.step(it)\n    for epoch",
    }
    assert "checkout's own" not in summary(fork(changes))


@pytest.mark.parametrize(("unit", "written"), [("per_epoch", "[3, 4]"), ("1", "[6, 8]")])
def test_adapt_moves_the_milestones_of_an_own_schedule_if_they_count_epochs(unit, written):
    steps = f"lr_scheduler.MultiStepLR(optimizer, [e * {unit} for e in cfg.DECAY_STEP_LIST])"
    config = fork({LAMBDA: steps}, OPTIMIZER="adamw", DECAY_STEP_LIST=[6, 8])
    cli("adapt", config, "--epochs", 5, "-o", "tools/cfgs/short.yaml")
    assert f"DECAY_STEP_LIST: {written}" in Path("tools/cfgs/short.yaml").read_text()


def test_absent_data_does_not_hide_that_the_script_stops(monkeypatch):
    config = fork({"    for epoch": "    assert first > 0\n    for epoch"})
    data = "{DATASET: KittiDataset, DATA_PATH: ../data/kitti, INFO_PATH: {train: [infos.pkl]}}"
    text = Path(config).read_text()
    write(f"{text[text.index('OPTIMIZATION:') :]}DATA_CONFIG: {data}\n", config)
    monkeypatch.chdir("tools")
    checked = lrviz.check("python train.py --cfg_file cfgs/model.yaml", samples=100, torch="2.1")
    assert {"unusable-data", "uncertain-schedule"} <= {entry.rule for entry in checked.findings}


@pytest.mark.parametrize("module", ["cuda.amp", "cuda.amp.grad_scaler", "amp.grad_scaler"])
def test_a_gradient_scaler_steps_the_optimizer(module):
    step = f"import torch; torch.{module}.GradScaler().step(optimizer)"
    report = plot(fork({"optimizer.step()": step}))
    assert (report["iterations"], list_uncertainties(report)) == (20 * 10, [])


@pytest.mark.parametrize(("edit", "iterations"), [("", 200), ("epochs += args.log_epochs", 260)])
def test_a_forks_own_flag_counts_for_what_it_does_and_not_for_its_name(edit, iterations):
    declared = "    parser.add_argument('--log_epochs', type=int)\n    args = parser"
    config = fork({"    args = parser": declared, "# EDIT": edit})
    command = ["python", "tools/train.py", "--cfg_file", config, "--log_epochs", 3]
    result = cli("check", "--samples", 100, "--torch", "2.1", "--format", "json", *command)
    report = json.loads(result.stdout)
    assert (report["certain"], report["iterations"]) == (True, iterations)


SWEPT_FLAGS = """\
    parser.add_argument('--extra_tag', type={kind})
    parser.add_argument('--set', dest='set_cfgs', nargs=argparse.REMAINDER)
    args = parser.parse_args()
"""
TRIES_NUMBER = "try: epochs *= int(args.extra_tag)\n    except ValueError: pass"


def check_sweep(edit, kind, monkeypatch):
    """Check two launches that differ in their tag and their rate. Give their iterations."""
    fork({"    args = parser.parse_args()\n": SWEPT_FLAGS.format(kind=kind), "# EDIT": edit})
    launch = "python train.py --cfg_file cfgs/model.yaml --extra_tag {} --set OPTIMIZATION.LR {}\n"
    write(launch.format("a", 0.1) + launch.format("3", 0.2), "tools/sweep.sh")
    monkeypatch.chdir("tools")
    result = cli("check", "--samples", 100, "--format", "json", "bash", "sweep.sh")
    return [entry["iterations"] for entry in json.loads(result.stdout)["launches"]]


@pytest.mark.parametrize(
    ("edit", "kind"),
    [
        ("epochs *= 3 if args.extra_tag == '3' else 1", "str"),
        ("epochs *= 3 if vars(args)['extra_tag'].isdigit() else 1", "str"),
        ("epochs *= 3 if (args.cfg_file.lower() + args.extra_tag)[-1] == '3' else 1", "str"),
        ("epochs *= 3 if float(args.set_cfgs[1]) > 0.15 else 1", "str"),
        ("epochs *= 3 if '0.2' in args.set_cfgs else 1", "str"),
        ("import sys; epochs *= 3 if '0.2' in sys.argv else 1", "str"),
        (TRIES_NUMBER, "str"),
        ("epochs *= args.extra_tag", "lambda tag: 3 if tag.isdigit() else 1"),
        ("epochs *= 3 if args.extra_tag == '3' else 1", "str, choices=['a', '3']"),
    ],
)
def test_each_launch_of_a_sweep_gets_what_the_script_makes_of_its_words(edit, kind, monkeypatch):
    assert check_sweep(edit, kind, monkeypatch) == [200, 600]


def test_a_sweep_shares_one_trace_if_the_tag_only_names_a_folder(monkeypatch):
    spy = Mock(wraps=following.trace)
    monkeypatch.setattr(following, "trace", spy)
    edit = "(Path('output') / Path(args.cfg_file).stem / args.extra_tag).mkdir()"
    assert check_sweep(edit, "str", monkeypatch) == [200, 200]
    assert spy.call_count == 1
