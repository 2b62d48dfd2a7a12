"""Forks of OpenPCDet. The checkouts here are made up, with just the lines that matter."""

import json
import zlib
from pathlib import Path

import pytest
from support import DATA, cli, findings, openpcdet, said, write

import lrviz
from lrviz.trainers.openpcdet.code import stock_code
from lrviz.workspace import syntax
from lrviz.workspace.checkout import Checkout

LOOP = "tools/train_utils/train_utils.py"
BUILDERS = "tools/train_utils/optimization/__init__.py"
CONFIG = "tools/cfgs/model.yaml"

BUILDER_CODE = """
def build_optimizer(model, cfg):
    groups = collect(model)
    if cfg.OPTIMIZER == 'sgd':
        made = SGD(groups, lr=cfg.LR)
    else:
        made = Wrapped(groups)
    return made

def build_scheduler(optimizer, total, cfg):
    edges = cfg.DECAY_STEP_LIST
    if cfg.OPTIMIZER in ['adam_onecycle']:
        made = Cycle(optimizer, total)
    else:
        made = Steps(optimizer, edges)
    return made
"""


def doubts(*args):
    return [f["message"] for f in findings(*args) if f["rule"] == "uncertain-schedule"]


def test_the_stock_checksums_are_those_recorded_from_upstream():
    recorded = {}
    for revision in json.loads((DATA / "openpcdet_revisions.json").read_text()).values():
        for part, checksum in revision["checksums"].items():
            recorded.setdefault(part, set()).add(checksum)
    assert recorded == stock_code.STOCK


def test_a_checksum_is_of_the_syntax_alone():
    write('def f(x):\n    """Doubles."""\n    return (x  # as given\n      * 2)\n', "a.py")
    words = "FunctionDef 'f' arguments arg 'x' Return BinOp Name 'x' Load Mult Constant 2"
    assert syntax.checksum_of(Checkout(Path()), "a.py", "f") == zlib.crc32(words.encode())


@pytest.mark.parametrize(
    ("old", "new", "changes_cycle", "changes_sgd"),
    [
        ("collect(model)", "collect(model, leftovers=True)", False, False),
        ("Cycle(optimizer, total)", "Cycle(optimizer, total // 2)", True, False),
        ("lr=cfg.LR", "lr=cfg.LR * 2", False, True),
        ("SGD(groups,", "SGD([{'params': groups, 'lr': 1}],", False, True),
        ("edges = cfg.DECAY_STEP_LIST", "edges = [3]", False, True),
        ("total)\n", "total)\n    elif cfg.OPTIMIZER == 'x':\n        made = X()\n", False, False),
        ("    edges =", "    total *= 2\n    edges =", True, False),
    ],
)
def test_only_code_that_bears_on_an_optimizer_counts(old, new, changes_cycle, changes_sgd):
    def checksums(code):
        write(code, BUILDERS)
        modes = (("adam_onecycle", ("OneCycle",)), ("sgd", ()))
        return [stock_code.checksums(Checkout(Path()), *mode) for mode in modes]

    pairs = zip(checksums(BUILDER_CODE), checksums(BUILDER_CODE.replace(old, new)), strict=True)
    assert [before != after for before, after in pairs] == [changes_cycle, changes_sgd]


@pytest.mark.parametrize(
    ("loop", "last"),
    [
        # 3 epochs of 5 iterations are done, and 7 of 10 are left; 15 % 10 of them are skipped.
        ("start_it = accumulated_iter % total_it_each_epoch", 15 + 70 - 5 - 1),
        ("accumulated_iter = start_iter", 15 + 70 - 1),
        ("# start_it = accumulated_iter % total_it_each_epoch", 15 + 70 - 1),
    ],
)
def test_the_loop_decides_where_a_resumed_epoch_begins(loop, last):
    write(f"{loop}\nlr_scheduler.step(accumulated_iter)", LOOP)
    config = write(openpcdet(NUM_EPOCHS=10), CONFIG)
    run = lrviz.simulate(config, samples=50, resume_epoch=3, before={"gpus": 2})
    assert run.key_points["lr_end"].iteration == last


@pytest.mark.parametrize(
    ("code", "behaves_as"),
    [
        ("s.scheduler.step(it)", "v0.5.2"),
        ("start_it = it % n\nscheduler.step(it)", "97a4e42"),
        ("start_it = it % n\nscheduler.step(it)\nUSE_AMP", "ad9c25c"),
        ("start_it = it % n\nscheduler.step(it)\nUSE_AMP, BETAS", "c5dfdd7"),
        ("start_it = it % n\nscheduler.step(it, e)\nUSE_AMP, BETAS, adam_cosineanneal", "8cacccec"),
    ],
)
def test_the_version_of_a_checkout(code, behaves_as):
    write(code, LOOP)
    output = cli("plot", write(openpcdet(), CONFIG), "--samples", 50, "--no-file").stdout
    assert f"behaves as {behaves_as}" in said(output)


@pytest.mark.parametrize(
    ("size", "top", "is_doubted"),
    [
        ("len(datasets['unlabeled'])", "CONTRAST: 1\n", True),
        ("len(datasets['unlabeled'])", "", False),  # the config is for the stock script
        ("len(loader) // (1 + accumulate)", "CONTRAST: 1\n", True),
        ("len(loaders['unlabeled'])", "CONTRAST: 1\n", False),
    ],
)
def test_a_script_that_sizes_the_schedule_in_its_own_way(size, top, is_doubted):
    write("lr_scheduler.step(it)", LOOP)
    script = f"cfg.CONTRAST\nn = {size}\nbuild_scheduler(o, total_iters_each_epoch=n)"
    write(script, "tools/train_contrast.py")
    found = doubts(write(top + openpcdet(), CONFIG))
    assert any("train_contrast.py" in message for message in found) == is_doubted


def test_a_loader_that_drops_the_last_batch():
    write("lr_scheduler.step(it)", LOOP)
    write("def build_dataloader(): DataLoader(drop_last=training)", "pcdet/datasets/__init__.py")
    assert lrviz.simulate(write(openpcdet(), CONFIG), samples=54).iterations == 10 * 100


def test_a_second_dataset_is_one_doubt():
    config = write("DATA_CONFIG_TAR: {DATASET: Other}\n" + openpcdet())
    assert ["DATA_CONFIG_TAR" in message for message in doubts(config)] == [True]
    assert "DATA_CONFIG_TAR" in cli("plot", config).stderr


CYCLE = "OPTIMIZER: adam_onecycle, MOMS: [0.95, 0.85], PCT_START: 0.4, DIV_FACTOR: 10"
SECTIONS = f"""
OPTIMIZATION:
  PRETRAIN: {{BATCH_SIZE_PER_GPU: 4, NUM_EPOCHS: 80, LR: 0.003, {CYCLE}}}
  SEMI:
    LD_BATCH_SIZE_PER_GPU: 2
    NUM_EPOCHS: 25
    STUDENT: {{LR: 0.001, {CYCLE}}}
"""


@pytest.mark.parametrize(
    ("section", "iterations", "peak"),
    [("PRETRAIN", 800, 0.003), ("OPTIMIZATION.PRETRAIN", 800, 0.003), ("STUDENT", 500, 0.001)],
)
def test_section_picks_one_optimizer(section, iterations, peak):
    run = lrviz.simulate(write(SECTIONS), samples=40, section=section)
    assert (run.iterations, run.key_points["lr_max"].lr) == (iterations, pytest.approx(peak))


def test_a_section_has_to_be_named_and_to_exist():
    config = write(SECTIONS)
    assert "--section PRETRAIN or SEMI.STUDENT" in said(cli("plot", config, "--samples", 4).stderr)
    assert cli("plot", config, "--samples", 4, "--section", "TEACHER").exit_code == 2
    assert cli("plot", write(openpcdet()), "--samples", 4, "--section", "PRETRAIN").exit_code == 2


@pytest.mark.parametrize(
    ("data", "frames", "length"),
    [("NuScenesDataset", 28130, "123580"), ("WaymoDataset", 158081, "31617")],
)
def test_the_count_before_resampling_is_not_taken_for_the_length(data, frames, length):
    config = write(openpcdet().replace("KittiDataset", data))
    refused = cli("plot", config, "--samples", frames, "--no-file")
    assert refused.exit_code == 2
    assert f"--samples {length}" in said(refused.stderr)
    assert cli("plot", config, "--samples", length, "--no-file").exit_code == 0


def test_a_flat_cycle_is_a_constant_rate_by_choice():
    assert cli("audit", write(openpcdet(PCT_START=1.0, DIV_FACTOR=1))).exit_code == 0
    assert cli("audit", write(openpcdet(PCT_START=1.0))).exit_code == 1


def test_pruning_in_a_checkout_that_does_without_other_keys():
    write("lr_scheduler.step(accumulated_iter)\n", LOOP)
    write(BUILDER_CODE, BUILDERS)
    config = write(openpcdet(), CONFIG)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(stock_code, "changed_parts", lambda *code: [])
        cli("audit", config, "--prune")
    assert "# LR_CLIP: 0.0000001" in Path(config).read_text()


def test_the_trainers_copy_of_a_config_finds_its_base_in_tools():
    write("lr_scheduler.step(accumulated_iter)\n", LOOP)
    write("DATA_PATH: data\n", "tools/cfgs/data.yaml")
    copy = write(f"_BASE_CONFIG_: cfgs/data.yaml\n{openpcdet()}", "output/model/default/model.yaml")
    assert "base-not-found" not in {finding["rule"] for finding in findings(copy)}


@pytest.mark.parametrize(
    ("warms", "finished", "is_doubted"), [(False, 2, True), (False, 3, False), (True, 2, False)]
)
def test_pointrcnn_resumed_before_its_scheduler_is_stepped(warms, finished, is_doubted):
    path = write(f"TRAIN: {{OPTIMIZER: adam, LR: 0.002, WARMUP_EPOCH: 3, LR_WARMUP: {warms}}}")
    sizes = ("--samples", 40, "--batch-size", 4, "--epochs", 10, "--resume-epoch", finished)
    found = findings(path, "--trainer", "pointrcnn", *sizes)
    assert any("two epochs ahead" in each["message"] for each in found) == is_doubted


def test_pointrcnn_is_pruned_though_its_sizes_are_not_in_the_file():
    config = write(
        "TRAIN:\n  OPTIMIZER: adam_onecycle\n  PCT_START: 0.4\n  DIV_FACTOR: 10.0\n  LR_CLIP: 0.1\n"
    )
    cli("audit", config, "--prune")
    assert "# LR_CLIP: 0.1" in Path(config).read_text()
