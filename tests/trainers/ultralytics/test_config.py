"""Rates marked as recorded come from training a tiny detector with the release named."""

import json

import pytest
import yaml
from support import DATA, cli, findings, rows, rules_by_key, said, write

import lrviz

RECORD = DATA / "runs/ultralytics/recorded-obb-auto/args.yaml"


def config(name="train.yaml", **keys):
    keys = {"imgsz": 640, "epochs": 10} | keys
    return write("".join(f"{key}: {value}\n" for key, value in keys.items()), name)


def simulate(samples=160, version="8.4.190", options=None, **keys):
    file = config(**keys)
    return lrviz.simulate(file, samples=samples, trainer_version=version, **options or {})


def crashes(version="8.4.190", *options, **keys):
    found = findings(config(**keys), "--samples", 160, "--trainer-version", version, *options)
    return {finding["key"] for finding in found if finding["crash"]}


def dead(*options, **keys):
    rules = rules_by_key(config(**keys), *options)
    return {key for key, rule in rules.items() if rule == "unused-key"}


def exactly(value):
    return pytest.approx(value, rel=1e-12)


@pytest.mark.parametrize(
    ("version", "recorded"),
    [
        ("8.0.100", [0.0001, 0.000201, 0.00017]),  # warms up all the same
        ("8.0.200", [0.01, 0.01, 0.0067]),  # decays an epoch late
        ("8.1.42", [0.01, 0.0067, 0.0034]),
    ],
)
def test_early_releases_give_their_recorded_rates_with_warmup_epochs_0(version, recorded):
    run = simulate(4, version, epochs=3, batch=2, optimizer="SGD", warmup_epochs=0)
    assert list(run.lr[1::2]) == exactly(recorded)


@pytest.mark.parametrize(
    ("version", "recorded"),
    [
        ("8.4.150", [0.004545, 0.014545, 0.013635, 0.023635, 0.9233]),
        ("8.4.0", [0.0005555, 0.0005555, 0.0016665, 0.0906665, 0.81507]),
    ],
)
def test_musgd_gives_each_group_its_recorded_rate(version, recorded):
    file = config(epochs=4, batch=4, optimizer="MuSGD", warmup_epochs=2.5)
    row = rows(file, "--samples", 14, "--trainer-version", version)[11]
    columns = ("lr", "lr_bias", "lr_head", "lr_head_bias", "momentum")
    assert [float(row[name]) for name in columns] == exactly(recorded)


def test_the_peak_can_lie_inside_the_warmup():
    # Epoch 6 of 12 ends at iteration 48 of 56, on 0.01 × (1 - 0.99 × 6/12).
    peak = simulate(100, epochs=12, optimizer="SGD", warmup_epochs=8).key_points["lr_max"]
    assert (peak.iteration, peak.lr) == (48, exactly(0.00505 * 48 / 56))


def test_a_trillion_iterations_have_an_exact_peak():
    run = simulate(16 * 10**10, epochs=100, optimizer="SGD", warmup_epochs=80)
    last = 51 * 10**10 - 1  # (e + 1) × (1 - 0.0099 e) is highest at e = 50
    peak = run.key_points["lr_max"]
    assert (peak.iteration, peak.lr) == (last, exactly(0.00505 * last / (80 * 10**10)))


@pytest.mark.parametrize(
    ("keys", "length"),
    [
        ({"device": "0,1,2"}, 11),  # 54 images each, in fives
        ({"device": "[0, 1, 2]"}, 11),
        ({"device": "cuda:3"}, 10),
        ({"fraction": 0.35}, 4),
        ({"fraction": 17}, 2),
        ({"fraction": "[0.5, 1.0]"}, 5),
        ({"batch": 48}, 4),
        ({"batch": 48, "compile": True}, 3),
    ],
)
def test_the_keys_that_size_an_epoch_give_its_length(keys, length):
    assert simulate(optimizer="SGD", **keys).iterations == 10 * length


def test_auto_says_what_it_picks_and_where_the_cliff_is():
    file = config(epochs=40)
    text = said(cli("plot", file, "--samples", 16000, "--classes", 15, "-o", "a.csv").stdout)
    assert "auto picks AdamW at 5.26e-4" in text
    assert "at least 41 epochs or 16,001 samples it would pick MuSGD at 1e-2" in text
    text = said(cli("plot", file, "--samples", 16001, "-o", "a.csv").stdout)
    assert "at most 39 epochs or 16,000 samples it would pick AdamW" in text


@pytest.mark.parametrize(
    ("version", "keys", "rate"),
    [
        ("8.4.190", {"data": "sets/listed.yaml"}, 0.001667),
        ("8.4.190", {"data": "sets/counted.yaml"}, 0.001),
        ("8.4.190", {"data": "DOTAv1.yaml"}, 0.000526),
        ("8.4.190", {"data": "DOTAv1.yaml", "single_cls": True}, 0.002),
        ("8.2.50", {"data": "DOTAv1.yaml", "single_cls": True}, 0.000526),
    ],
)
def test_the_class_count_comes_from_the_data_file(version, keys, rate):
    write("names: {0: ship, 1: plane}\n", "sets/listed.yaml")
    write("nc: 6\n", "sets/counted.yaml")
    assert (
        simulate(version=version, name="runs/a/train.yaml", warmup_epochs=0, **keys).lr[0] == rate
    )


@pytest.mark.parametrize(
    ("keys", "remedy", "options"),
    [
        ({}, "--classes", {"classes": 3}),
        ({"batch": -1, "optimizer": "SGD"}, "--batch-size", {"batch_size": 16}),
        ({"batch": 0.7, "optimizer": "SGD"}, "--batch-size", {"batch_size": 16}),
        ({"time": 2, "optimizer": "SGD"}, "--epochs", {"epochs": 10}),
    ],
)
def test_what_cannot_be_known_is_asked_for(keys, remedy, options):
    with pytest.raises(lrviz.LrvizError, match=remedy):
        simulate(**keys)
    assert not crashes(**keys)
    assert simulate(options=options, **keys).iterations == 100


@pytest.mark.parametrize(
    ("run", "release"),
    [
        ("recorded-8.0-sgd", "8.0.100 to 8.0.109"),
        ("recorded-8.3-resumed-with-larger-batch", "8.3.196 to 8.3.253"),
        ("recorded-obb-auto", "8.4.164 to 8.4.190"),
    ],
)
def test_a_complete_file_gives_its_release(run, release):
    args = DATA / "runs/ultralytics" / run / "args.yaml"
    assert lrviz.simulate(args, samples=40, classes=3).plan.reading.version.startswith(release)


def test_other_releases_are_named_only_where_their_curves_differ():
    def reservations(samples, optimizer):
        run = lrviz.simulate(config(optimizer=optimizer), samples=samples)
        return " ".join(run.reservations())

    assert reservations(1600, "AdamW") == ""
    assert "8.1.42 to 8.4.102 would warm up for 100 iterations, not 30" in reservations(
        160, "AdamW"
    )
    assert "8.4.103 to 8.4.182 would end the warm-up one iteration earlier" in reservations(
        1600, "SGD"
    )


def test_a_checkout_gives_the_release_and_its_own_keys():
    write('__version__ = "8.3.40"\n', "ultralytics/__init__.py")
    defaults = RECORD.read_text().replace("save_dir", "iou_ratio").replace("cutmix: 0.0\n", "")
    write(defaults, "ultralytics/cfg/default.yaml")
    file = config(optimizer="SGD", iou_ratio=0.5, cutmix=0.1)
    assert lrviz.simulate(file, samples=160).plan.reading.version == "8.3.40, this checkout"
    assert rules_by_key(file) == {"cutmix": "refused-key"}
    cli("audit", "ultralytics/cfg/default.yaml", "--fix", "--prune")
    assert lrviz.load("ultralytics/cfg/default.yaml").source.text == defaults


@pytest.mark.parametrize(
    ("key", "value", "dies_in", "runs_in"),
    [
        ("weight_decay", "5e-4", "8.4.190", None),
        ("lr0", "", "8.4.190", "8.3.253"),  # under auto
        ("momentum", 1.5, "8.4.190", None),
        ("warmup_bias_lr", -0.1, "8.3.253", None),
        ("mosaic", 2, "8.3.253", None),
        ("cos_lr", 1, "8.4.190", None),
        ("epochs", 0, "8.4.190", "8.3.253"),
        ("epochs", 10.0, "8.3.253", "8.4.190"),
        ("nbs", 0, "8.3.253", None),
        ("batch", 16.0, "8.4.190", None),
        ("fraction", 5, "8.3.253", "8.4.190"),
        ("fraction", 0, "8.4.190", None),
        ("scale", "[0.5, 1.0]", "8.3.253", "8.4.190"),
        ("optimizer", "MuSGD", "8.3.253", "8.4.0"),
        ("optimizer", "adamw", "8.3.25", "8.3.26"),
        ("optimizer", "Auto", "8.4.106", "8.4.107"),
        ("patience", -1, "8.4.157", "8.4.156"),
        ("seed", -1, "8.4.95", "8.4.89"),
        ("amp", "O2", "8.4.129", "8.4.128"),
        ("multi_scale", 0.5, "8.3.253", "8.4.0"),
        ("opset", 12.5, "8.4.164", "8.4.163"),
        ("split", "None", "8.4.96", "8.4.95"),
        ("compile", 1, "8.4.190", "8.3.253"),
        ("half", 1, "8.3.253", "8.4.190"),
        ("quantize", 4, "8.4.190", None),
        ("stream_buffer", 1, "8.4.164", "8.4.163"),
        ("lrf", 10, "8.3.253", None),
        ("augmentations", "[]", "8.3.225", "8.3.226"),
        ("angle", 1.0, "8.3.253", "8.4.0"),
        ("v5loader", False, "8.0.200", "8.0.100"),
    ],
)
def test_a_value_crashes_only_the_releases_that_refuse_it(key, value, dies_in, runs_in):
    assert crashes(dies_in, **{key: value}) == {key}
    assert not (runs_in and crashes(runs_in, **{key: value}))


def test_some_values_crash_only_together_with_another_setting():
    assert crashes("8.4.190", "--gpus", 4, batch=3) == {"batch"}
    assert crashes(optimizer="AdamW", momentum=1.0) == {"momentum"}
    assert crashes("8.3.253", optimizer="SGD", lr0="") == {"lr0"}
    assert crashes("8.4.190", "--resume-epoch", 10, optimizer="SGD") == {"epochs"}
    assert not crashes(label_smoothing=0.1, half=False, save_dir="runs/a", time="None")
    assert not crashes("8.4.190", "--epochs", 5, "--batch-size", 4, epochs=0, batch=4.0)


@pytest.mark.parametrize(
    ("written", "meant"),
    [("lr", "lr0"), ("batch_size", "batch"), ("warmup_epoch", "warmup_epochs"), ("LRF", "lrf")],
)
def test_a_misspelled_key_crashes_and_gets_a_suggestion(written, meant):
    (found,) = (f for f in lrviz.audit(config(**{written: 1})) if f.key == written)
    assert (found.crash, found.help) == (True, f"did you mean {meant}?")


def test_a_forks_keys_are_no_crash_unless_the_release_is_named():
    file = write(RECORD.read_text() + "wiou: 0.3\n", "args.yaml")
    assert cli("audit", file).exit_code == 0
    assert cli("audit", file, "--trainer-version", "8.4.190").exit_code == 1


@pytest.mark.parametrize(("added", "status"), [("val_period: 1", 0), ("lr: 0.1", 1)])
def test_a_copy_of_all_keys_crashes_only_on_a_likely_typo(added, status):
    assert cli("audit", write(RECORD.read_text().split("save_dir")[0] + added)).exit_code == status


def test_keys_that_other_settings_disable_are_reported():
    keys = {"lr0": 0.1, "lrf": 0.1, "cos_lr": True, "momentum": 0.9}
    keys |= {"warmup_epochs": 2, "warmup_momentum": 0.5, "warmup_bias_lr": 0.2}
    # Without --samples, auto's side of the cliff is unknown.
    assert dead(**keys) == {"lr0", "warmup_bias_lr"}
    assert dead(**keys | {"optimizer": "SGD", "lrf": 1.0}) == {"cos_lr"}
    single = keys | {"optimizer": "SGD", "epochs": 1}
    assert dead(**single) == keys.keys() - {"lr0", "momentum"}
    assert dead("--trainer-version", "8.3.253", **single) == {"lrf", "cos_lr"}


def test_fix_corrects_the_values_and_prunes_unused_keys():
    file = config(lr0="1e-3", weight_decay="5e-4", batch=8.0, cos_lr=1, momentum=0.9)
    cli("audit", file, "--fix", "--prune", "--samples", 100)
    # momentum is dead only at this sample count.
    fixed = {"lr0": 0.001, "weight_decay": 0.0005, "batch": 8, "cos_lr": True, "momentum": 0.9}
    assert repr(yaml.safe_load(lrviz.load(file).source.text)) == repr(
        {"imgsz": 640, "epochs": 10} | fixed
    )


def test_a_runs_record_is_not_edited():
    file = write(RECORD.read_bytes(), "args.yaml")
    cli("audit", file, "--fix", "--prune")
    assert lrviz.load(file).source.text == RECORD.read_text()


OTHER_FILES = {
    "data.yaml": "path: dota\ntrain: images\nval: images\nimgsz: 1024\nnames: [ship]\n",
    "model.yaml": "nc: 80\nbackbone: []\nhead: []\n",
    "metadata.yaml": "task: obb\nbatch: 1\nimgsz: [640, 640]\nnames: {0: ship}\n",
    "net.yaml": "epochs: 50\nbatch: 8\nlr0: 0.003\nmomentum: 0.9\nhidden: 128\n",
    "test_a.py": "from ultralytics import YOLO\ndef test():\n  YOLO('a.pt').train(epochs=1)\n",
    "plain.py": "from ultralytics import YOLO\nnet = YOLO('a.pt').model\nnet.train()\n",
    "predict.yaml": "model: yolo11n.pt\nimgsz: 640\nconf: 0.25\n",
    "torch.yaml": "epochs: 90\noptimizer: sgd\nmomentum: 0.9\nwarmup_epochs: 5\n",
    "script.yaml": "epochs: 9\nimgsz: 640\ntile: 1024\noverlap: 200\nout_dir: a\n",
}


def test_other_files_in_a_folder_are_passed_over():
    for name, text in OTHER_FILES.items():
        write(text, name)
    config(lr0=0.02)
    for options in ((), ("--trainer", "ultralytics")):
        assert {finding["file"] for finding in findings(".", *options)} == {"train.yaml"}


@pytest.mark.parametrize(("name", "kind"), [("data.yaml", "a dataset"), ("model.yaml", "a model")])
def test_the_trainers_other_files_are_named_as_such(name, kind):
    result = cli("plot", write(OTHER_FILES[name], name), "--trainer", "ultralytics")
    assert (result.exit_code, f"describes {kind}" in said(result.stderr)) == (2, True)


def test_one_key_is_laid_over_the_defaults():
    options = ("--samples", 160, "--classes", 6, "--trainer", "ultralytics", "--format", "json")
    plotted = json.loads(cli("plot", write("epochs: 10\n"), *options).stdout)
    assert plotted["iterations"] == 100
    assert plotted["key_points"]["lr_end"]["lr"] == exactly(0.001 * (1 - 0.99 * 0.9))


@pytest.mark.parametrize(
    ("version", "first", "momentum"),
    [("8.3.253", 0.00188625, 0.8411), ("8.4.150", 0.0062875, 0.9345964912280702)],
)
def test_a_resume_takes_the_new_batch_and_nothing_else(version, first, momentum):
    """Recorded. In 8.4.150 the momentum is the one that the first launch's warm-up left."""
    options = {"resume_epoch": 3, "before": {"batch": 2, "epochs": 8, "lr0": 0.01}}
    run = simulate(38, version, options, epochs=20, batch=4, optimizer="SGD", lr0=0.5)
    assert (run.iteration[0], run.iterations) == (3 * 19, 5 * 10)
    assert (run.lr[0], run.momentum[0]) == exactly((first, momentum))
    lost = {f.key for f in run.findings if f.rule == "checkpoint-overrides-key"}
    assert lost == {"epochs", "lr0"}
    jumps = any(f.rule == "resume-changes-schedule" for f in run.findings)
    assert jumps == (version == "8.3.253")


def test_a_resume_across_the_cliff_keeps_its_optimizer_or_crashes():
    keys = {"epochs": 5001, "batch": 2, "nbs": 1, "warmup_epochs": 0}
    options = {"classes": 3, "resume_epoch": 2, "before": {"batch": 4}}
    kept = simulate(4, "8.4.172", options, **keys)
    assert kept.lr[0] == exactly(0.001429 * (1 - 0.99 * 2 / 5001))
    assert not any(finding.crash for finding in kept.findings)
    assert [f.key for f in simulate(4, "8.4.171", options, **keys).findings if f.crash] == [
        "optimizer"
    ]


def test_a_sweep_reports_an_ignored_key_and_can_vary_the_release():
    file = config(lr0=0.01)
    first, _ = lrviz.compare(file, sweep={"lr0": [0.01, 0.02]}, samples=160, classes=3)
    assert "sweep-without-effect" in {finding.rule for finding in first.findings}
    runs = lrviz.compare(file, sweep={"trainer-version": ["8.3", "8.4"]}, samples=160, classes=3)
    assert [run.schedule.lr.stages()[0].stop for run in runs] == [100, 30]


def severities(*options, **keys):
    found = findings(config(optimizer="SGD", **keys), "--samples", 1600, *options)
    return {each["key"]: each["severity"] for each in found if each["key"]}


@pytest.mark.parametrize(
    ("batch", "gpus", "dies_in", "runs_in"),
    [(-1, 2, "8.2.29", "8.2.28"), (0.7, 2, "8.4.190", None), (16, 3, "8.3.203", "8.3.204")],
)
def test_a_batch_that_gpus_cannot_share_crashes_some_releases(batch, gpus, dies_in, runs_in):
    assert crashes(dies_in, "--gpus", gpus, batch=batch) == {"batch"}
    assert not (runs_in and crashes(runs_in, "--gpus", gpus, batch=batch))


def test_autobatch_once_fell_back_to_sixteen():
    assert simulate(version="8.2.28", batch=-1, device="0,1", optimizer="SGD").iterations == 100


def test_a_crash_that_some_releases_have_is_a_warning_until_one_is_named():
    assert severities(patience=-1) == {"patience": "warning"}
    assert severities("--gpus", 3, batch=16) == {"batch": "warning"}
    assert severities(mosaic=2) == {"mosaic": "error"}
    # A key that only later releases have rules out the older ones.
    assert severities(workers="", cls_remap=True) == {"workers": "error"}


@pytest.mark.parametrize("version", ["8.3.999", "8.1.48", "11", "8.3.x.y z", "latest"])
def test_a_release_that_never_existed_is_refused(version):
    result = cli("audit", config(), "--trainer-version", version)
    assert (result.exit_code, "is not a release" in said(result.output)) == (2, True)


def test_the_help_on_samples_heeds_fraction():
    def advice(**keys):
        return said(cli("plot", config(optimizer="SGD", **keys), "--no-file").stderr)

    assert "Scanning" in advice()
    assert "Scanning" not in advice(fraction=0.1)
    assert "lrviz applies `fraction`" in advice(fraction=0.1)


@pytest.mark.parametrize(
    "text",
    [
        "lr0: 0.01\nlrf: 0.1\nmomentum: 0.937\nobj: 1.0\nanchor_t: 4.0\ntheta: 0.5\n",
        "weights: yolov5s.pt\nhyp: hyp.yaml\nepochs: 3\nimgsz: 640\ncos_lr: false\n",
    ],
)
def test_yolov5_is_named_as_not_supported(text):
    write(text, "hyps/hyp.yaml")
    _, found = findings(".")  # the first says that nothing was checked
    assert (found["rule"], "YOLOv5" in found["message"]) == ("cannot-simulate", True)
    result = cli("plot", "hyps/hyp.yaml", "--samples", 100, "--trainer", "ultralytics")
    assert (result.exit_code, "YOLOv5" in result.stderr) == (2, True)


def test_naming_the_trainer_does_not_make_any_file_its_config():
    result = cli(
        "audit", write("hidden: 128\nlayers: 2\nheads: 4\nepochs: 3\n"), "--trainer", "ultralytics"
    )
    assert (result.exit_code, "is not a config of Ultralytics" in said(result.output)) == (2, True)


def checkout(defaults="", trainer="", checks=""):
    write('__version__ = "8.3.40"\n', "ultralytics/__init__.py")
    write(f"epochs: 100\n{defaults}", "ultralytics/cfg/default.yaml")
    write(trainer, "ultralytics/engine/trainer.py")
    write(checks, "ultralytics/cfg/__init__.py")


def test_a_checkouts_defaults_fill_what_the_config_lacks():
    checkout("optimizer: SGD\nlr0: 0.02\nbatch: 8\nwarmup_epochs: 0\n")
    run = lrviz.simulate(config(), samples=160)
    assert (run.iterations, run.lr[0]) == (200, 0.02)


def test_a_checkout_checks_only_the_keys_that_its_code_names():
    checkout(checks="KEYS = {'mixup',  # 'mosaic'\n}")
    assert severities(mosaic=2, mixup=2) == {"mixup": "error"}


@pytest.mark.parametrize(("floor", "is_uncertain"), [(100, False), (1000, True)])
def test_a_checkouts_changed_schedule_is_named_by_its_line(floor, is_uncertain):
    length = f"max(round(self.args.warmup_epochs * nb), {floor})"
    checkout(trainer=f"self.mine = 1\nnw = {length} if self.args.warmup_epochs > 0 else -1\n")
    reservations = list(lrviz.simulate(config(optimizer="SGD"), samples=1600).reservations())
    assert any("line 2 of" in text for text in reservations) == is_uncertain


@pytest.mark.parametrize(
    ("keys", "found"),
    [
        ({}, {}),
        ({"lr0": 0.001}, {"warmup_bias_lr": "note"}),
        ({"lr0": "0.000001"}, {"warmup_bias_lr": "warning"}),
        ({"lr0": "0.000001", "warmup_epochs": 0}, {}),
        ({"lr0": 0.01, "lrf": 0.01}, {}),
        ({"lr0": 0.0095, "lrf": 0.0082}, {}),  # as a tuner leaves them
        ({"lr0": 0.01, "lrf": 0.0}, {}),
        ({"lr0": 0.005, "lrf": 0.005}, {"lrf": "warning"}),
        ({"lr0": 0.01, "lrf": 0.0001}, {"lrf": "warning"}),
    ],
)
def test_each_rule_of_advice_has_its_severity(keys, found):
    assert severities(**keys) == found


def test_lrf_as_a_rate_gets_the_factor():
    (found,) = (f for f in lrviz.audit(config(optimizer="SGD", lrf=0.001)) if f.key == "lrf")
    assert found.help == "to end near 1e-3, write lrf: 0.1"


@pytest.mark.parametrize(
    ("code", "is_refused"),
    [
        ("def get_cfg():\n    check_dict_alignment(cfg, overrides)", True),
        ("def get_cfg():\n    pass  # check_dict_alignment(cfg, overrides)", False),
        (
            "def get_cfg():\n    overrides.pop('teacher');check_keys(cfg, overrides)",
            False,
        ),
    ],
)
def test_a_checkout_may_let_unknown_keys_through(code, is_refused):
    checkout(checks=code)
    assert severities(teacher="big.pt") == ({"teacher": "error"} if is_refused else {})


@pytest.mark.parametrize(("samples", "is_shown"), [(1600, False), (160, True)])
def test_an_uncertainty_of_one_iteration_stays_off_the_figure(samples, is_shown):
    found = lrviz.simulate(config(optimizer="SGD"), samples=samples).findings
    assert [f.on_curve for f in found if f.rule == "uncertain-schedule"] == [is_shown]


def test_a_curve_says_that_it_lacks_a_misspelled_key():
    assert "drawn without lr," in " ".join(simulate(optimizer="SGD", lr=0.1).reservations())


@pytest.mark.parametrize(("version", "refused"), [("8.1.33", {"imgsz"}), ("8.1.34", set())])
def test_an_image_size_in_quotes_crashes_only_older_releases(version, refused):
    assert crashes(version, imgsz="'640'") == refused


@pytest.mark.parametrize(("samples", "last"), [(64_001, 0.85), (64_000, 0.9)])
def test_under_auto_only_sgd_warms_up_to_the_files_momentum(samples, last):
    run = simulate(samples, options={"classes": 3}, optimizer="auto", momentum=0.85)
    assert run.momentum[-1] == last
