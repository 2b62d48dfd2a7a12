"""`lrviz check` on MMEngine's command line and checkpoints. The state is a real checkpoint's."""

import os
import pickle
import zipfile
from collections import Counter

import pytest
from support import corrected_command, write

import lrviz
from lrviz.trainers.openmmlab.command import parse_option_value

CONFIG = """\
model = dict(type='RetinaNet')
train_cfg = dict(type='EpochBasedTrainLoop', max_epochs=6)
train_dataloader = dict(batch_size=4, sampler=dict(type='DefaultSampler'), dataset=dict(type='D'))
optim_wrapper = dict(optimizer=dict(type='SGD', lr=0.02, momentum=0.9))
param_scheduler = [
    dict(type='LinearLR', start_factor=0.1, by_epoch=False, end=10),
    dict(type='CosineAnnealingLR', begin=1, end=6, eta_min=0.0002, convert_to_iter_based=True)]
"""
SCRIPT = """\
import argparse
from mmengine import Config
from mmengine.runner import Runner
parser = argparse.ArgumentParser()
parser.add_argument('config')
parser.add_argument('--resume', action='store_true')
parser.add_argument('--amp', action='store_true')
parser.add_argument('--cfg-options', nargs='+')
args = parser.parse_args()
cfg = Config.fromfile(args.config)
if args.amp:
    optim_wrapper = cfg.optim_wrapper.type
runner = Runner.from_cfg(cfg)
"""
SAVED = "work_dirs/a/epoch_3.pth"
TIMING = {"by_epoch": False, "_global_step": 42}
STATES = [
    {"start_factor": 0.1, "end_factor": 1.0, "begin": 0, "end": 10, **TIMING},
    {"T_max": 70, "eta_min": 0.0002, "eta_min_ratio": None, "begin": 14, "end": 84, **TIMING},
]
AT_42 = 0.013159268244311989
AT_83 = 0.0002099686412409856


@pytest.fixture(autouse=True)
def workspace(monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "0,1")
    write(CONFIG, "a.py")


def save(config=CONFIG, **parts):
    contents = {
        "meta": {"epoch": 3, "iter": 42, "cfg": config},
        "message_hub": {"runtime_info": {"max_epochs": 6, "max_iters": 84}},
        "optimizer": {"param_groups": [{"lr": AT_42, "initial_lr": 0.02, "momentum": 0.9}]},
        "param_schedulers": STATES,
    }
    kept = {name: part for name, part in (contents | parts).items() if part is not None}
    write(os.path.abspath(SAVED), "work_dirs/a/last_checkpoint")
    with zipfile.ZipFile(SAVED, "w") as archive:
        archive.writestr("archive/data.pkl", pickle.dumps(kept, 2))


def check(flags="", start="python tools/train.py a.py"):
    return lrviz.check(f"{start} {flags}", samples=54, torch="2.1")


def found(answer, rule):
    (finding,) = (each for each in answer.findings if each.rule == rule)
    return finding


def ends(answer):
    return pytest.approx(list(answer.simulation.lr[[0, -1]]), rel=1e-9)


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("1e-2", 0.01),
        ("010", 10),
        ("TRUE", True),
        ("None", None),
        ("none", "none"),
        ("8,11", [8, 11]),
        ("'[8, 11]'", [8, 11]),
        ("[(1,2),[a],]", [[1, 2], ["a"]]),
        ("[]", []),
    ],
)
def test_values_are_read_as_dictaction_reads_them(text, value):
    assert parse_option_value(text) == value


def test_options_add_up_and_index_lists():
    options = (
        "--cfg-options param_scheduler.0.start_factor=0.5 --cfg-options train_cfg.max_epochs=5"
    )
    simulation = check(options).simulation
    assert (simulation.iterations, simulation.lr[0]) == (70, 0.01)


@pytest.mark.parametrize(
    "option", ["param_scheduler.2.end=9", "train_cfg.max_epochs.x=1", "seed", "a=[1,", "a=f(1,2)"]
)
def test_an_option_that_the_loader_dies_on_is_an_error(option):
    assert found(check(f"--cfg-options '{option}'"), "refused-command").crash


def test_an_option_that_nothing_reads_is_given_its_key():
    (corrected,) = (
        corrected_command(f) for f in check("--cfg-options lr=0.1").findings if f.proposal
    )
    assert corrected.endswith("--cfg-options optim_wrapper.optimizer.lr=0.1")


def test_auto_scale_lr_counts_all_gpus():
    write(f"{CONFIG}auto_scale_lr = dict(enable=False, base_batch_size=16)", "a.py")
    answer = check("--auto-scale-lr", "bash tools/dist_train.sh a.py 2")
    assert (answer.simulation.iterations, answer.simulation.lr[0]) == (42, pytest.approx(0.001))


def test_only_resume_goes_on_from_the_last_checkpoint():
    save()
    assert corrected_command(found(check(), "unexpected-start")).endswith("a.py --resume")
    answer = check("--resume")
    assert (answer.resumes_from, ends(answer)) == (os.path.abspath(SAVED), [AT_42, AT_83])
    assert check("--resume --work-dir other").resumes_from is None


def test_without_its_marker_a_checkpoint_is_passed_over():
    save()
    os.remove("work_dirs/a/last_checkpoint")
    answer = check("--resume")
    assert answer.resumes_from is None
    assert corrected_command(found(answer, "unexpected-start")).endswith(f"--resume {SAVED}")


def test_the_state_wins_over_the_config_that_was_saved_with_it():
    edited = CONFIG.replace("lr=0.02", "lr=0.001").replace("0.0002", "0")
    write(edited, "a.py")
    save(edited)
    answer = check("--resume")
    assert ends(answer) == [AT_42, AT_83]
    corrected = corrected_command(found(answer, "checkpoint-overrides-key"))
    assert "--resume" not in corrected
    assert lrviz.check(corrected, samples=54).simulation.lr[0] == pytest.approx(0.0001)


def test_saved_milestones_are_those_in_force():
    config = CONFIG[: CONFIG.index("param_sch")]
    config += "param_scheduler = [dict(type='MultiStepLR', milestones=[5])]"
    state = {"milestones": Counter([4, 4]), "begin": 0, "end": 6, "by_epoch": True}
    write(config, "a.py")
    save(config, param_schedulers=[state | {"_global_step": 3}])
    assert list(check("--resume").simulation.lr[[13, 14]]) == pytest.approx([AT_42, AT_42 / 100])


def test_without_the_optimizer_the_rate_starts_from_the_warmups_first():
    save(optimizer=None)
    answer = check("--resume")
    assert answer.simulation.lr[0] == pytest.approx(0.002)
    assert "no state of the optimizer" in found(answer, "unexpected-start").message


def test_weights_alone_cannot_be_resumed_from():
    save(message_hub=None, meta={})
    assert found(check("--resume"), "unusable-checkpoint").crash


def test_other_gpus_get_the_batch_that_goes_on():
    save()
    answer = check("--resume", "bash tools/dist_train.sh a.py 2")
    corrected = corrected_command(found(answer, "resume-changes-schedule"))
    assert corrected.endswith("train_dataloader.batch_size=2")
    assert ends(lrviz.check(corrected, samples=54, torch="2.1")) == [AT_42, AT_83]


def test_a_resume_switch_keeps_load_from_and_replaces_the_configs():
    write(f"{SCRIPT}runner.train()", "tools/train.py")
    write(f"{CONFIG}resume = True\nload_from = 'coco.pth'", "a.py")
    assert check().simulation.iteration[0] == 0
    assert found(check(), "unusable-checkpoint").crash  # as weights, it must be there too
    assert "coco.pth" in found(check("--resume"), "unusable-checkpoint").message
    assert found(check("--amp"), "refused-command").crash
    save()
    corrected = corrected_command(found(check(), "unexpected-start"))
    assert ends(lrviz.check(corrected, samples=54, torch="2.1")) == [AT_42, AT_83]


def test_mmrotates_stock_script_refuses_the_local_rank_of_torch_2():
    write(f"{CONFIG}default_scope = 'mmrotate'", "a.py")
    assert found(check("", "bash tools/dist_train.sh a.py 2"), "refused-command").crash


def test_a_saved_config_that_is_no_python_leaves_the_state_to_go_by():
    save(f"hook = <function f at 0x7f>\n{CONFIG}")
    assert ends(check("--resume")) == [AT_42, AT_83]


def test_a_moved_work_folder_gets_the_checkpoints_new_path():
    save()
    write(f"/old/place/{SAVED}", "work_dirs/a/last_checkpoint")
    finding = found(check("--resume"), "unusable-checkpoint")
    assert finding.crash
    assert corrected_command(finding).endswith(f"--resume {SAVED}")


def test_a_state_that_cannot_be_traced_makes_the_curve_uncertain():
    def is_uncertain(flags=""):
        return bool(check(f"--resume {flags}").simulation.plan.uncertainties)

    save(optimizer=None)
    assert not is_uncertain()
    assert is_uncertain("--cfg-options optim_wrapper.optimizer.lr=0.5")
    save(param_schedulers=[STATES[0], {**STATES[1], "_global_step": 14}])
    assert is_uncertain()


def test_the_saved_rates_count_where_the_saved_config_has_a_later_one():
    # The biases' saved rate is the config's base rate, which is no sign that nothing changed.
    config = CONFIG + "optim_wrapper['paramwise_cfg'] = dict(bias_lr_mult=2)\n"
    write(config, "a.py")
    groups = [{"lr": rate / 2, "initial_lr": rate, "momentum": 0.9} for rate in (0.01, 0.02)]
    save(config, optimizer={"param_groups": groups})
    assert check("--resume").simulation.lr[0] == pytest.approx(0.005)


LOADER = "def load_from_local(filename):\n    return torch.load(filename%s)\n"


def refusals(start="python tools/train.py a.py", **options):
    save(history=os.stat_result)  # any class that is not among torch's safe globals
    answer = lrviz.check(f"{start} --resume", samples=54, torch="2.6", **options)
    return [each.severity for each in answer.findings if each.rule == "refused-checkpoint"]


@pytest.mark.parametrize(
    ("version", "expected"),
    [("0.10.7", ["error"]), ("0.11.0rc0", ["error"]), ("0.11.0rc2", []), ("0.11.0", [])],
)
def test_later_releases_load_a_whole_checkpoint(version, expected):
    assert refusals(trainer_version=version) == expected


def test_torchs_variable_wins_over_a_later_release():
    start = "TORCH_FORCE_WEIGHTS_ONLY_LOAD=1 python tools/train.py a.py"
    assert refusals(start, trainer_version="0.11.0") == ["error"]


@pytest.mark.parametrize("folder", ["libs", ".", "mmengine"])
@pytest.mark.parametrize(
    ("argument", "expected"),
    [(", weights_only=False", []), (", weights_only=True", ["error"]), ("", ["error"])],
)
def test_a_patched_library_loads_a_whole_checkpoint(folder, argument, expected):
    write(LOADER % argument, f"{folder}/mmengine/runner/checkpoint.py")
    assert refusals("PYTHONPATH=libs python tools/train.py a.py") == expected


@pytest.mark.parametrize(
    ("code", "expected"),
    [
        ("torch.load = partial(torch.load, weights_only=False)", []),
        ("def load(*a, **k):\n    k['weights_only'] = False\ntorch.load = load", []),
        ("os.environ['TORCH_FORCE_NO_WEIGHTS_ONLY_LOAD'] = '1'", []),
        ("os.environ.setdefault('TORCH_FORCE_NO_WEIGHTS_ONLY_LOAD', '1')", []),
        ("os.environ['TORCH_FORCE_NO_WEIGHTS_ONLY_LOAD'] = '0'", ["error"]),
        ("teacher = torch.load('teacher.pth', weights_only=False)", ["error"]),
        ("torch.serialization.add_safe_globals([HistoryBuffer])", ["warning"]),
    ],
)
def test_a_script_can_make_the_runner_load_a_whole_checkpoint(code, expected):
    write(f"{SCRIPT}{code}\nrunner.train()\n", "tools/train.py")
    assert refusals() == expected


def test_a_restored_cosine_that_is_cut_short_is_a_stop():
    save()
    answer = check("--resume --cfg-options train_dataloader.batch_size=16")
    # 3 epochs of 4 iterations end at 53: 2e-4 + 0.0198 × (1 + cos(π × 39/70)) / 2 is 42% of 0.02.
    assert "ends at 42% of its peak" in found(answer, "resume-changes-schedule").message
    assert answer.status() == 1


def test_a_smaller_batch_uses_the_restored_schedule_up_early():
    save()
    answer = check("--resume --cfg-options train_dataloader.batch_size=2")
    finding = found(answer, "resume-changes-schedule")
    assert "ends 39 iterations before the run does" in finding.message  # 42 + 3 × 27 - 84
    corrected = corrected_command(finding)
    assert "train_dataloader.batch_size=2" in corrected
    assert "load_from=" in corrected
    assert answer.status() == 0


def test_released_weights_go_to_load_from():
    with zipfile.ZipFile("zoo.pth", "w") as archive:
        archive.writestr("archive/data.pkl", pickle.dumps({"state_dict": {}}, 2))
    corrected = corrected_command(found(check("--resume zoo.pth"), "unusable-checkpoint"))
    assert corrected == "python tools/train.py a.py --cfg-options load_from=zoo.pth"
