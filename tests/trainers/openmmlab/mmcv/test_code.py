"""What the code around a config changes about the reading of mmcv 1.x and Det3D."""

import json

import pytest
from support import cli, det3d, findings, rows, said, write

CONFIG = """\
model = dict(type='BEVFormer')
data = dict(samples_per_gpu=2, train=dict(type='Scenes'))
optimizer = dict(type='SGD', lr=0.01, momentum=0.9)
optimizer_config = dict(grad_clip=None)
lr_config = dict(policy='step', step=[8, 11])
runner = dict(type='EpochBasedRunner', max_epochs=12)
"""
SCRIPT = """\
from mmcv import Config
from mmdet3d.apis import train_model
from mmdet.apis import set_random_seed

args = parse_args()
cfg = Config.fromfile(args.config)
if 'runner' not in cfg:
    cfg.runner = dict(type='EpochBasedRunner', max_epochs=cfg.total_epochs)
"""
SCENES = "class Scenes(NuScenesDataset):\n    pass\n"
RUNNER = "runner['type'] = 'Mine'"
HOOK = "custom_hooks = [dict(type='Mine')]"
DET3D = det3d(batch=2)


def in_checkout(line="", code="", script="", config=CONFIG):
    write(SCRIPT + script, "tools/train.py")
    write(f"{code}\n\n{'' if 'class Scenes' in code else SCENES}", "projects/plugin/parts.py")
    return write(f"{config}{line}\n", "projects/configs/a.py")


def claims(*args):
    found = findings(*args, "--samples", 100, "--ignore", "duplicate-key")
    return [(each["severity"], each["rule"]) for each in found]


def method(base, name, body="pass"):
    return f"class Mine({base}):\n    def {name}(self, runner, clip=None):\n        {body}"


UNCERTAIN = [("note", "uncertain-schedule")]
UNSUPPORTED = [("note", "cannot-simulate")]


@pytest.mark.parametrize(
    ("line", "code", "expected"),
    [
        ("", "", []),
        (RUNNER, method("EpochBasedRunner", "run_iter"), []),
        (RUNNER, method("EpochBasedRunner", "train", "super().train(runner)"), []),
        (RUNNER, method("EpochBasedRunner", "train"), UNCERTAIN),
        (RUNNER, method("EpochBasedRunner", "run_iter", "group['lr'] *= 2"), UNCERTAIN),
        (RUNNER, method("BaseRunner", "run"), UNSUPPORTED),
        (f"{RUNNER}\nrunner['clip'] = 1", method("EpochBasedRunner", "__init__"), []),
        (HOOK, method("Hook", "before_run", "print(group['lr'])"), []),
        (HOOK, method("Hook", "before_run", 'group["lr"] = 0'), UNCERTAIN),
        (HOOK, method("StepLrUpdaterHook", "get_lr"), UNSUPPORTED),
        ("custom_hooks = [dict(type='LrPrinter')]", "class LrPrinter(Hook):\n    pass", []),
        ("lr_config['policy'] = 'Steps'", "class StepsLrUpdaterHook(Hook):\n    pass", UNSUPPORTED),
        ("lr_config['policy'] = 'Steps'", "", [("error", "invalid-value")]),
        ("", "class StepLrUpdaterHook(LrUpdaterHook):\n    pass", UNCERTAIN),
        ("", "class Scenes(CustomDataset):\n    pass", UNCERTAIN),
        ("", "class Scenes(CustomDataset):\n  def _set_group_flag(s):\n    s.flag = zeros()", []),
        ("", "class Scenes(Dataset):\n  def __init__(self):\n    self.flag = zeros()", []),
        ("", "class Scenes(Scenes):\n    pass", UNCERTAIN),
        ("", "class Scenes(:\n", UNCERTAIN),
        ("optimizer['type'] = 'AdamW'", "momentum = 1", [("error", "unknown-argument")]),
    ],
)
def test_a_class_is_judged_by_its_code(line, code, expected):
    assert claims(in_checkout(line, code)) == expected


LOADER = """\
class GroupSampler(Sampler):
    def __init__(self, dataset, samples_per_gpu):
        self.num_samples = 0
        for size in self.group_sizes:
            self.num_samples += int(np.ceil(size / self.samples_per_gpu)) * self.samples_per_gpu
    def __len__(self):
        return self.num_samples
class RepeatDataset:
    def __init__(self, dataset, times):
        self.times = times
        self._ori_len = len(self.dataset)
    def __len__(self):
        return self.times * self._ori_len
"""
REPEATED = "data['train'] = dict(type='RepeatDataset', times=2, dataset=dict(type='Scenes'))"


@pytest.mark.parametrize(
    ("line", "old", "new", "expected"),
    [
        (REPEATED, "dataset, times", "dataset, times, verbose", []),
        ("", "np.ceil", "np.floor", UNCERTAIN),
        ("", "return self.num_samples", "return self.num_samples // 2", UNCERTAIN),
        (REPEATED, "= times", "= times + 1", UNCERTAIN),
        (REPEATED, "self.times * ", "", UNCERTAIN),
        ("", "self.times * ", "", []),
    ],
)
def test_an_edit_to_the_length_of_an_epoch_makes_the_curve_uncertain(line, old, new, expected):
    assert claims(in_checkout(line, LOADER.replace(old, new))) == expected


def test_a_runner_that_cannot_be_read_is_drawn_as_uncertain():
    line = "runner = dict(type='EpochBasedRunnerAmp', max_epochs=12, amp=True)"
    path = write(f"{CONFIG}{line}".replace("Scenes", "KittiDataset"), "a.py")
    assert sorted(claims(path)) == [*UNCERTAIN, ("warning", "unknown-argument")]


def test_a_script_that_sets_the_rate_or_takes_a_key_out_weakens_the_claims():
    assert claims(in_checkout(script="cfg.optimizer.lr *= args.factor\n")) == UNCERTAIN
    path = in_checkout("optimizer['scale'] = 2", script="cfg.optimizer.pop('scale')\n")
    assert claims(path) == [("warning", "unknown-argument")]


def test_a_script_with_a_second_schedule_makes_the_curve_uncertain():
    script = """\
runner = build_runner(cfg.runner)
runner.register_training_hooks(cfg.lr_config)
if 'swa_lr_config' in cfg:
    second = build_runner(cfg.runner)
    second.register_training_hooks(cfg.swa_lr_config)
"""
    assert claims(in_checkout(script=script)) == []
    assert claims(in_checkout("swa_lr_config = dict(policy='cyclic')", script=script)) == UNCERTAIN


def with_own_setup(batch, builder="mmcv.runner"):
    setup = f"""\
from {builder} import Runner, build_optimizer
from mmdet.datasets import build_dataloader
def train_detector(model, dataset, cfg):
    runner = Runner(model, optimizer=build_optimizer(model, cfg.optimizer))
    runner.register_training_hooks(cfg.lr_config)
    runner.run([build_dataloader(dataset, cfg.data.{batch})], cfg.workflow, cfg.total_epochs)
"""
    write(setup, "mmdet/apis/train.py")
    imports = "from mmcv import Config\nfrom mmdet.apis.train import train_detector\n"
    write(f"{imports}train_detector(None, None, Config.fromfile(path))", "tools/train.py")


def test_a_checkout_from_before_the_runner_section_goes_by_total_epochs():
    with_own_setup("samples_per_gpu")
    scaled = "auto_scale_lr = dict(enable=True, base_batch_size=2)"
    path = write(f"{CONFIG}total_epochs = 20\n{scaled}".replace("Scenes", "DOTADataset"), "a.py")
    assert claims(path) == [("warning", "unused-key")] * 2
    assert len(rows(path, "--samples", 4)) == 2 * 20


@pytest.mark.parametrize(
    ("line", "severity"),
    [("del runner\ntotal_epochs = 12", "warning"), ("", "error")],
)
def test_a_policy_of_an_older_release_is_an_error_only_in_a_newer_config(line, severity):
    policy = "lr_config = dict(policy='CosineAnealing', min_lr=0)"
    path = write(f"{CONFIG}{policy}\n{line}".replace("Scenes", "KittiDataset"), "a.py")
    assert claims(path) == [(severity, "invalid-value")]


def test_a_segmentor_drops_its_last_batch():
    path = write(CONFIG.replace("BEVFormer", "EncoderDecoder3D"), "a.py")
    # Each of two GPUs gets ceil(11 / 2) = 6 samples, or ceil(9 / 2) = 5.
    assert [len(rows(path, "--samples", n, "--gpus", 2)) // 12 for n in (11, 9)] == [3, 2]


def test_a_batch_for_another_loader_is_asked_for():
    path = write(CONFIG.replace("samples_per_gpu=2, ", "") + "batch_size = 8", "a.py")
    assert claims(path) == UNSUPPORTED
    assert len(rows(path, "--samples", 16, "--batch-size", 8)) == 2 * 12


def test_bevfusions_yaml_is_named_as_not_supported():
    write("lr_config:\n  policy: cyclic\noptimizer:\n  lr: 1.0e-4\n", "configs/default.yaml")
    write("runner:\n  image: ubuntu\n", "configs/ci.yaml")
    (found,) = [each for each in findings("configs") if each["rule"] != "not-checked"]
    assert (found["rule"], "BEVFusion" in found["message"]) == ("cannot-simulate", True)


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("", []),
        ("optimizer['lr'] = 0.1", [("warning", "unused-key")]),
        ("runner = dict(max_epochs=20)", [("warning", "unused-key")]),
        ("batch_size = 8", [("warning", "unused-key")]),
        ("data['imgs_per_gpu'] = 8", [("warning", "unused-key")]),
        ("batch_size = 8\nmodel['batch'] = batch_size", []),
        ("lr_config['pct_strat'] = 0.1", [("warning", "unknown-key")]),
        ("lr_config['type'] = 'exponential_decay'", UNSUPPORTED),
        ("optimizer = dict(TYPE='adam', VALUE=dict(wd=0.01))", []),
    ],
)
def test_each_fault_in_a_det3d_config_draws_its_finding(line, expected):
    assert claims(write(DET3D + line, "a.py")) == expected


def test_the_runner_section_is_not_unused_in_a_det3d_fork_that_reads_it():
    write("from det3d.torchie import Config\nbuild(cfg.runner)", "tools/train.py")
    path = write(f"{DET3D}runner = dict(max_epochs=20)", "configs/a.py")
    assert ("warning", "unused-key") not in claims(path)


def test_det3d_with_another_scheduler_is_not_certain():
    write("from det3d.torchie import Config", "tools/train.py")
    write("class OneCycle:\n    pass", "det3d/solver/learning_schedules_fastai.py")
    answer = cli("plot", write(DET3D, "configs/a.py"), "--samples", 100, "--format", "json")
    assert not json.loads(answer.stdout)["certain"]


@pytest.mark.parametrize("config", [CONFIG, DET3D])
def test_an_unknown_trainer_version_is_refused(config):
    result = cli("plot", write(config, "a.py"), "--samples", 9, "--trainer-version", "banana")
    assert result.exit_code == 2
    assert "version" in said(result.stderr)


@pytest.mark.parametrize(
    ("module", "expected"), [("mmcv.runner", []), ("mmdet.core", [("error", "unknown-argument")])]
)
def test_mmdetection_1_with_mmcvs_builder_takes_paramwise_cfg(module, expected):
    with_own_setup("imgs_per_gpu", module)
    lines = "total_epochs = 12\noptimizer['paramwise_cfg'] = dict(norm_decay_mult=0)"
    assert claims(write((CONFIG + lines).replace("Scenes", "DotaDataset"), "a.py")) == expected


def test_momentum_config_is_unused_if_the_script_never_passes_it_on():
    script = "build_runner(cfg.runner).register_training_hooks(cfg.lr_config)\n"
    path = in_checkout("momentum_config = dict(policy='cyclic')", script=script)
    assert claims(path) == [("warning", "unused-key")]
    assert {row["momentum"] for row in rows(path, "--samples", 8)} == {"0.9"}
