"""`yolo` commands and scripts. Counts, crashes and resumes are as the real trainer had them."""

import io
import json
import pickle
import zipfile
from pathlib import Path

import pytest
from PIL import Image
from support import cli, corrected_command, findings, said, write

import lrviz

TRAIN = "yolo detect train data=yard.yaml optimizer=SGD warmup_epochs=1 epochs=5 batch=4"
LAST = "runs/train/weights/last.pt"
BOX = "0 0.5 0.5 0.2 0.2\n1 0.3 0.3 0.1 0.1\n"


def picture(kind="JPEG", side=32):
    file = io.BytesIO()
    Image.linear_gradient("L").resize((side, side)).save(file, kind)
    return file.getvalue()


def image(name, content=None, label=BOX):
    write(picture() if content is None else content, f"yard/images/{name}")
    if label is not None:
        write(label, f"yard/labels/{name.rpartition('.')[0]}.txt")


def data(name="yard.yaml", **changes):
    keys = {"path": Path("yard").absolute(), "train": "images/train", "val": "images/val"}
    keys |= {"names": "[a, b]"}
    write("".join(f"{key}: {value}\n" for key, value in (keys | changes).items() if value), name)


def checkpoint(epoch=1, version="8.4.190", **changes):
    arguments = {"data": "yard.yaml", "epochs": 8, "batch": 4, "optimizer": "SGD", "lr0": 0.02}
    saved = {"epoch": epoch, "optimizer": {} if epoch >= 0 else None, "version": version}
    Path(LAST).parent.mkdir(parents=True, exist_ok=True)
    with zipfile.ZipFile(LAST, "w") as archive:
        archive.writestr("last/data.pkl", pickle.dumps(saved | {"train_args": arguments | changes}))


@pytest.fixture(autouse=True)
def twenty_images(own_folder, monkeypatch):
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    monkeypatch.setenv("YOLO_CONFIG_DIR", "settings")
    for number in range(20):
        image(f"train/{number:02}.jpg")
    image("val/0.jpg")
    data()


def check(command=TRAIN, version="8.4.190", **options):
    return lrviz.check(command, trainer_version=version, torch="2.5", **options)


def rules(result):
    return {finding.rule for finding in result.findings if finding.severity != "note"}


def finding(result, rule):
    return next(each for each in result.findings if each.rule == rule)


@pytest.mark.parametrize(
    ("more", "iterations"),
    [
        ("", 25),
        ("pose", 25),  # a task, though a key too
        ("epochs = 3 --batch=5,", 12),
        ("device=[0, 1] batch=7", 20),
        ("fraction=0.525", 15),  # 10.5 rounds to 10
        ("fraction=7 cos_lr", 10),
    ],
)
def test_each_accepted_form_of_argument_gives_its_length(more, iterations):
    result = check(f"{TRAIN} {more}")
    assert (result.status(), result.simulation.iterations) == (0, iterations)


@pytest.mark.parametrize(
    ("more", "remedy"),
    [
        ("lr=0.1", "did you mean lr0?"),
        ("--epochs 3", "write epochs=3"),
        ("cfg=gone.yaml", ""),
        ("model=gone.yaml", "correct the name, or the path"),
    ],
)
def test_a_refused_argument_is_pointed_at_with_its_remedy(more, remedy):
    (crash,) = (each for each in check(f"{TRAIN} {more}").findings if each.crash)
    assert (crash.help, crash.span.text) == (remedy, more.split()[0])


@pytest.mark.parametrize("command", ["yolo predict source=a.jpg", "yolo mode=val", "yolo version"])
def test_other_modes_get_no_go(command):
    assert check(command).status() == 2


@pytest.mark.parametrize(("version", "epochs"), [("8.4.144", 30), ("8.4.143", 40)])
def test_cfg_once_discarded_the_arguments_before_it(version, epochs):
    write("epochs: 40\nbatch: 20\noptimizer: SGD\n", "hyp.yaml")
    result = check("yolo train epochs=30 cfg=hyp.yaml data=yard.yaml", version)
    assert result.simulation.iterations == epochs
    if epochs == 40:
        corrected = corrected_command(finding(result, "misleading-command"))
        assert check(corrected, version).simulation.iterations == 30


def test_a_remedy_is_the_command_to_paste():
    found = finding(check(f"{TRAIN} batch=-1 device=0,1"), "invalid-value")
    assert corrected_command(found).endswith("epochs=5 batch=16 device=0,1")
    assert check(corrected_command(found)).status(strict=True) == 0


def test_device_is_checked_against_the_visible_gpus():
    assert check(f"CUDA_VISIBLE_DEVICES=3 {TRAIN} device=0,1").status() == 1
    assert "refused-command" not in rules(
        check(f"CUDA_VISIBLE_DEVICES=3 {TRAIN} device=0,1", "8.4.86")
    )
    found = finding(check(f"CUDA_VISIBLE_DEVICES=2,3 {TRAIN}"), "misleading-command")
    assert corrected_command(found).endswith(" device=0,1")


@pytest.mark.parametrize(
    ("content", "label", "kept_by", "dropped_by"),
    [
        (None, None, "8.4.190", None),
        (None, "", "8.4.190", None),
        (picture() + b"tail", BOX, "8.4.190", None),
        (picture()[:-40], BOX, None, "8.4.190"),
        (picture("PNG")[:-20], BOX, None, "8.4.190"),
        (picture("GIF"), BOX, None, "8.4.190"),
        (picture(side=9), BOX, None, "8.4.190"),
        (None, "0 10 20 30 40", None, "8.4.190"),
        (None, "0 0.5 0.5 0.2", None, "8.4.190"),
        (None, "0 nan 0.5 0.2 0.2", None, "8.4.190"),
        (None, "2 0.5 0.5 0.2 0.2", "8.2.103", "8.3.253"),
        (None, "0 1.005 0.5 0.2 0.2", "8.3.253", "8.2.103"),
        (None, "\ufeff" + BOX, "8.4.190", "8.3.253"),
        (None, "0 0.6 0.1 1.2 0.1 1.2 0.4", "8.2.103", None),  # only its box must lie inside
        (None, BOX + "0 0.1 0.1 0.5 0.1 0.5 0.4", "8.3.253", "8.4.190"),
    ],
    ids=lambda value: str(value)[:12],
)
def test_each_release_drops_the_images_that_its_scan_finds_corrupt(
    content, label, kept_by, dropped_by
):
    image("train/odd.jpg", content, label)
    assert not kept_by or check(version=kept_by).samples == 21
    if dropped_by:
        result = check(version=dropped_by)
        assert result.samples == 20
        assert "odd.jpg" in finding(result, "skipped-data").message


def test_images_are_counted_from_folders_and_list_files():
    for name in ("more/deep/a.PNG", "more/.hidden.png", "more/b.gif"):
        image(name, picture("PNG"))
    write("./images/val/0.jpg\n\n./images/val/0.jpg\nREADME.md\n", "yard/twice.txt")
    data(train="[images/more, twice.txt]")
    assert check().samples == 3


def test_a_relative_path_is_sought_under_datasets_dir():
    data(path="yard")
    write(
        json.dumps({"datasets_dir": str(Path("store").absolute())}),
        "settings/Ultralytics/settings.json",
    )
    assert (check().samples, check(version="8.3.133").status()) == (20, 1)
    Path("store").mkdir()
    Path("yard").rename("store/yard")
    assert check().samples == check(version="8.3.133").samples == 20


@pytest.mark.parametrize(
    "changes",
    [
        {"val": ""},
        {"val": "images/gone"},
        {"train": "labels"},
        {"nc": 3},
        {"names": ""},
        {"names": "[a"},
    ],
)
def test_a_data_file_that_the_trainer_dies_on_is_reported(changes):
    data(**changes)
    assert (check().status(), rules(check())) == (1, {"unusable-data"})


def test_missing_data_is_reported():
    assert check(f"{TRAIN} data=yrad.yaml").status() == 1
    assert check(f"{TRAIN} data=lvis.yaml").status() == 2  # the trainer would download it
    assert check(f"{TRAIN} data=coco128.yaml").samples == 128


def test_labels_that_are_absent_or_do_not_suit_are_reported():
    assert rules(check(f"{TRAIN} model=yolo11n-obb.pt")) == {"unusable-data"}
    data(names="[a, b, crane]")
    assert finding(check(), "skipped-data").message.endswith("labelled with crane")
    Path("yard/labels").rename("yard/annotations")
    assert "yard/labels/train/00.txt" in finding(check(), "unusable-data").help


def test_a_classifiers_folders_give_samples_and_classes():
    for name in ("cat/1", "cat/2", "dog/1"):
        write(picture(), f"pets/train/{name}.jpg")
    result = check("yolo classify train data=pets warmup_epochs=0")
    assert (result.samples, result.simulation.lr[0]) == (3, 0.001667)


@pytest.mark.parametrize("start", [f"resume model={LAST}", f"resume={LAST}", "resume=gone.pt"])
def test_a_resume_takes_the_checkpoints_settings(start):
    checkpoint()
    result = check(f"yolo train {start}")
    run = result.simulation
    assert (result.resumes_from, run.iteration[0], run.iterations) == (LAST, 10, 30)
    assert run.lr[-1] == pytest.approx(0.02 * (1 - 0.99 * 7 / 8))
    assert rules(result) == ({"unexpected-start"} if "gone" in start else set())


def test_a_resume_takes_only_some_new_arguments():
    checkpoint()
    result = check(f"yolo train resume model={LAST} batch=10 epochs=50 fraction=0.5")
    assert (result.samples, result.simulation.iteration[0], result.simulation.iterations) == (
        20,
        10,
        12,
    )
    lost = {each.key for each in result.findings if each.rule == "checkpoint-overrides-key"}
    assert lost == {"epochs", "fraction"}


@pytest.mark.parametrize(("version", "samples"), [("8.4.164", 1), ("8.4.163", 20)])
def test_only_newer_releases_resume_with_the_typed_data(version, samples):
    checkpoint()
    data("small.yaml", train="images/val")
    result = check(f"yolo train resume model={LAST} data=small.yaml", version)
    assert (result.samples, result.simulation.iteration[0]) == (samples, 10)


def test_a_finished_checkpoint_cannot_be_resumed():
    checkpoint(epoch=-1)
    result = check(f"yolo train resume model={LAST}")
    assert (result.resumes_from, result.samples, result.simulation.iterations) == (None, 4, 100)
    found = finding(result, "unexpected-start")
    assert "finished" in found.message
    assert corrected_command(found) == f"yolo train model={LAST} data=yard.yaml"
    assert check(f"yolo train resume={LAST}").status() == 1
    assert check(f"yolo train resume model={LAST}", "8.4.28").status() == 1


def test_a_checkpoint_that_cannot_be_loaded_is_reported():
    assert rules(check(f"yolo train resume model={LAST}")) == {"unusable-checkpoint"}
    checkpoint()
    assert rules(check(f"yolo train resume model={LAST}", "8.3.253")) == {"unusable-checkpoint"}
    write(Path(LAST).read_bytes()[:80], LAST)
    assert rules(check(f"{TRAIN} model={LAST}")) == {"unusable-checkpoint"}


def test_a_new_run_inherits_single_cls_from_its_model():
    checkpoint(epoch=-1, single_cls=True)
    assert (
        check(f"yolo train model={LAST} data=yard.yaml warmup_epochs=0").simulation.lr[0] == 0.002
    )


def test_the_installed_package_gives_the_release_and_the_defaults():
    write('__version__ = "8.3.40"\n', "site-packages/ultralytics/__init__.py")
    write("epochs: 300\n", "site-packages/ultralytics/cfg/default.yaml")
    result = check("PYTHONPATH=site-packages yolo train data=yard.yaml", None)
    assert result.plan.reading.version == "8.3.40, installed"
    assert result.simulation.iterations == 600


SCRIPT = """
import argparse
from ultralytics import YOLO

parser = argparse.ArgumentParser()
parser.add_argument("--epochs", type=int, default=7)

if __name__ == "__main__":
    args = parser.parse_args()
    model = YOLO("yolo11n.pt")
    model.train(data="yard.yaml", epochs=args.epochs, %s)
"""


def script(keywords="batch=4, optimizer='SGD'"):
    return write(SCRIPT % keywords, "train.py")


def test_a_script_is_checked_plotted_and_audited():
    assert lrviz.simulate(script()).iterations == 35
    assert check("python train.py --epochs 2").simulation.iterations == 10
    assert check("python train.py --epoches 2").status() == 1
    script("lr0=1e-3, warmup=2")
    found = {each["key"]: (each["rule"], each["line"]) for each in findings(".")}
    assert (found["lr0"], found["warmup"]) == (("unused-key", 11), ("refused-key", 11))


def test_a_scripts_cfg_lies_under_its_keywords():
    write("epochs: 40\nbatch: 10\noptimizer: SGD\n", "hyp.yaml")
    assert lrviz.simulate(script("cfg='hyp.yaml'")).iterations == 14


def test_a_script_resumes_after_its_checkpoints_epochs():
    checkpoint()
    write(f"from ultralytics import YOLO\nYOLO('{LAST}').train(resume=True)\n", "train.py")
    assert "trains 30 iterations after 2 finished epochs" in check("python train.py").verdict()


@pytest.mark.parametrize("keywords", ["**load('hyp.json')", "batch=pick()", "resume=found()"])
def test_what_a_script_computes_gets_no_go(keywords):
    script(keywords)
    assert check("python train.py").status() == 2


def test_a_scripts_own_trainer_makes_the_curve_uncertain():
    result = cli("plot", script("trainer=Mine"), "--no-file")
    assert "Not certain: the script uses its own trainer class" in said(result.output)


@pytest.mark.parametrize(
    "line",
    ["model.overrides['lr0'] = 0.1", "def hook(trainer): trainer.lf = lambda epoch: 1"],
)
def test_a_script_that_reaches_into_the_trainer_makes_the_curve_uncertain(line):
    write(SCRIPT.replace("    model.train", f"    {line}\n    model.train") % "", "train.py")
    assert "probably trains" in check("python train.py").verdict()


@pytest.mark.parametrize("key", ["time", "compile", "single_cls"])
def test_a_size_that_a_script_computes_makes_the_curve_uncertain(key):
    script(f"{key}=pick()")
    assert "probably trains" in check("python train.py").verdict()


def test_a_script_that_changes_its_folder_may_find_its_data():
    write(SCRIPT.replace("yard.yaml", "../yard.yaml") % "", "train.py")
    assert check("python train.py").status() == 1
    write("import os\nos.chdir('yard')\n" + Path("train.py").read_text(), "train.py")
    assert check("python train.py").simulation.iterations == 14


@pytest.mark.parametrize(("corrupt", "samples"), [(0, 10), (1, 9)])
def test_fraction_is_applied_once(corrupt, samples):
    for number in range(corrupt):
        image(f"train/{number:02}.jpg", b"")
    assert check(f"{TRAIN} fraction=0.5").samples == samples
    assert check(f"{TRAIN} fraction=0.5", samples=20).samples == 10
    file = write("data: yard.yaml\nepochs: 5\nbatch: 1\noptimizer: SGD\nfraction: 0.5\n")
    assert f"recipe: {samples} samples" in said(cli("adapt", file, "--batch-size", 2).stdout)


def test_fraction_is_applied_once_to_the_data_of_the_first_launch():
    checkpoint(fraction=0.5)  # 10 images at batch 4, for 2 epochs
    data("small.yaml", train="images/val")
    assert check(f"yolo train resume model={LAST} data=small.yaml").simulation.iteration[0] == 6


@pytest.mark.parametrize("more", ["task=detcet", "model=runs/yolo_best.pt", "data=coco_mine.yaml"])
def test_names_that_only_resemble_the_trainers_own_crash(more):
    assert any(each.crash for each in check(f"{TRAIN} {more}").findings)


def test_published_weights_decide_the_task():
    assert check(f"{TRAIN} task=segment model=yolo11n.pt").status() == 0


@pytest.mark.parametrize("model", ["", "model=yolo11n.yaml"])
def test_a_resume_without_a_run_is_told_to_name_last_pt(model):
    found = finding(check(f"{TRAIN} resume {model}"), "unexpected-start")
    assert (found.help, found.proposal) == ("name the run's last.pt as the model", None)


@pytest.mark.parametrize(
    ("typed", "meant", "iterations"),
    [
        ("epoch=30 batch=4", "epochs=30 batch=4", 150),
        ("--epochs 8 batch_size=5", "epochs=8 batch=5", 32),
        ("device=0, 1, 2 batch=6", "device=0,1,2 batch=6", 400),
    ],
)
def test_a_typo_is_drawn_as_intended_and_corrected(typed, meant, iterations):
    result = check(f"yolo train data=yard.yaml {typed}")
    assert (result.status(), result.simulation.iterations) == (1, iterations)
    corrected = {corrected_command(each) for each in result.findings if each.crash}
    assert corrected == {f"yolo train data=yard.yaml {meant}"}


@pytest.mark.parametrize(("lr0", "optimizer"), [(0.001, "AdamW"), (0.02, "SGD")])
def test_a_rate_that_auto_ignores_gets_the_command_that_uses_it(lr0, optimizer):
    command = corrected_command(
        finding(check(f"yolo train data=yard.yaml lr0={lr0}"), "unused-key")
    )
    assert command.endswith(f" lr0={lr0} optimizer={optimizer} warmup_bias_lr=0.0")
    assert check(command).findings == []


@pytest.mark.parametrize(
    ("more", "works_on", "dies_on"),
    [
        ("pretrained=gone.pt", None, "8.4.190"),
        ("pretrained=yes", None, "8.2.103"),
        (f"model={LAST} pretrained=gone.pt", None, "8.2.103"),
        (f"pretrained={LAST}", "8.4.190", None),
        ("pretrained=yolo11n.pt", "8.4.190", None),
        ("imgsz=abc", None, "8.4.190"),
        ("imgsz=64.0", None, "8.4.190"),
        ("imgsz=None", None, "8.2.103"),
        ("imgsz=64,32", "8.4.190", None),
        ("classes=[0,1 lr0=0.1", "8.3.253", "8.4.190"),
        ("name=a]", "8.3.253", "8.4.190"),
        ("classes=[0, 1]", "8.3.253", "8.2.103"),
        ("data=yard", None, "8.4.190"),  # the folder comes first, and holds no YAML file
        ("data=site", "8.4.190", "8.3.253"),
        ("data=export", "8.4.190", "8.3.253"),
        ("data=gone", None, "8.4.190"),
        ("split=test", "8.3.253", "8.4.190"),
        ("device=gpu", None, "8.4.190"),
        ("model=best.pth", None, "8.4.190"),
        ("model=tiny", None, "8.4.190"),
        ("model=yolo11n", "8.4.190", None),
    ],
)
def test_a_late_crash_is_reported_only_for_its_releases(more, works_on, dies_on):
    checkpoint(epoch=-1)
    data("site.yaml")
    data("export/data.yaml")
    command = f"{TRAIN} warmup_epochs=0 {more}"
    assert not works_on or check(command, works_on).status() == 0
    assert not dies_on or any(each.crash for each in check(command, dies_on).findings)


def test_data_without_its_suffix_gives_the_classes():
    data("site.yaml")
    assert check("yolo train data=site warmup_epochs=0").simulation.lr[0] == 0.001667


def test_a_damaged_model_does_not_hide_missing_pretrained_weights():
    write(b"PK half a file", "broken.pt")
    checked = check("yolo train data=yard.yaml model=broken.pt pretrained=gone.pt")
    errors = " ".join(found.message for found in checked.findings if found.severity == "error")
    assert "broken.pt" in errors
    assert "gone.pt" in errors


@pytest.mark.parametrize(("version", "status"), [("8.3.100", 0), ("8.3.253", 1)])
def test_a_scripts_pretrained_once_gave_way_to_the_models_weights(version, status):
    script("pretrained='gone.pt', warmup_epochs=0")
    assert check("python train.py", version).status() == status


@pytest.mark.parametrize(
    ("path", "status"),
    [
        ("Path(__file__).parent.parent / 'yard.yaml'", 0),
        ("str(Path(__file__).resolve().parents[1].joinpath('yard.yaml'))", 0),
        ("f'{Path(__file__).parent}/../yard.yaml'", 0),
        ("os.path.join(os.path.dirname(__file__), '..', 'yard.yaml')", 0),
        ("os.path.dirname(os.path.abspath(__file__)) + '/yard.yaml'", 1),
        ("Path(__file__).parent / pick()", 2),
        ("Path(__file__).readlink()", 2),
    ],
)
def test_a_data_path_built_from_the_scripts_own_is_followed(path, status):
    text = SCRIPT.replace('"yard.yaml"', path) % ""
    write(f"import os\nfrom pathlib import Path\n{text}", "tools/train.py")
    assert check("python tools/train.py").status() == status


def test_a_bare_state_dict_is_no_model():
    with zipfile.ZipFile("state.pt", "w") as archive:
        archive.writestr("state/data.pkl", pickle.dumps({"model.0.conv.weight": 0}))
    assert finding(check(f"{TRAIN} model=state.pt"), "unusable-checkpoint").crash


def test_a_named_gpu_must_be_visible_and_the_data_file_not_empty():
    assert check(f"CUDA_VISIBLE_DEVICES=-1 {TRAIN} device=0").status() == 1
    assert check(f"CUDA_VISIBLE_DEVICES=-1 {TRAIN} device=cpu").status() == 0
    write("", "yard.yaml")
    assert check().status() == 1


# Recorded from 8.0.206 and 8.0.235: a finished run of 3 epochs on 8 images, resumed at batch 2.
RESTARTED_RATES = [0, 2e-4, 4e-4, 6e-4, 5.36e-4, 6.7e-4, 8.04e-4, 9.38e-4]
RESTARTED_RATES += [5.44e-4, 6.12e-4, 6.8e-4, 7.48e-4]


@pytest.mark.parametrize("version", ["8.0.206", "8.0.235"])
def test_some_releases_train_a_finished_run_again(version):
    checkpoint(epoch=-1, version=version, epochs=3)
    command = f"yolo train resume model={LAST} epochs=12 lr0=0.5 batch=2"
    result = check(command, version, samples=8)
    assert list(result.simulation.lr) == pytest.approx(RESTARTED_RATES, rel=1e-12)
    assert not any(each.crash for each in result.findings)
    assert "trains all its epochs again" in finding(result, "unexpected-start").message
    lost = {each.key for each in result.findings if each.rule == "checkpoint-overrides-key"}
    assert lost == {"epochs", "lr0"}
    assert check(command, version, samples=8, epochs=20).simulation.iterations == 12


@pytest.mark.parametrize("version", ["8.0.206", "8.0.235"])
def test_resume_epoch_trains_a_finished_run_again_too(version):
    config = write("imgsz: 32\nepochs: 3\nbatch: 2\noptimizer: SGD\nlr0: 0.02\n", "train.yaml")
    run = lrviz.simulate(config, samples=8, trainer_version=version, resume_epoch=3)
    assert list(run.lr) == pytest.approx(RESTARTED_RATES, rel=1e-12)
    found = findings(config, "--samples", 8, "--trainer-version", version, "--resume-epoch", 3)
    assert "unexpected-start" in {each["rule"] for each in found}
    assert not any(each["crash"] for each in found)


@pytest.mark.parametrize("version", ["8.0.205", "8.0.236"])
def test_the_releases_around_them_refuse_a_finished_run(version):
    checkpoint(epoch=-1, version=version)
    assert finding(check(f"yolo train resume model={LAST}", version), "unusable-checkpoint").crash
    config = write("imgsz: 32\nepochs: 3\noptimizer: SGD\n", "train.yaml")
    found = findings(config, "--samples", 8, "--trainer-version", version, "--resume-epoch", 3)
    assert any(each["crash"] for each in found)


def test_a_remedy_for_a_restarted_run_leaves_resume_out():
    checkpoint(epoch=-1, version="8.0.227")
    result = check(f"yolo train resume model={LAST}", "8.0.227")
    command = corrected_command(finding(result, "warmup-resized"))
    assert "resume" not in command
    assert check(command, "8.0.227").status() == 0


def test_the_settings_of_downloaded_weights_are_unknown_to_a_restart():
    assert check(f"{TRAIN} resume model=yolov8n.pt", "8.0.227").status() == 2


def test_released_weights_are_kept_when_resume_is_dropped():
    found = finding(check(f"{TRAIN} resume model=yolo11n.pt"), "unexpected-start")
    assert corrected_command(found) == f"{TRAIN} model=yolo11n.pt"


def test_a_finished_run_that_restarts_on_the_sample_data_is_a_stop():
    checkpoint(epoch=-1)
    checked = check(f"yolo train resume model={LAST}")
    assert (checked.status(), rules(checked)) == (1, {"unexpected-start"})
    corrected = corrected_command(finding(checked, "unexpected-start"))
    assert corrected == f"yolo train model={LAST} data=yard.yaml"
    assert check(f"yolo train resume model={LAST} data=yard.yaml").status() == 0
    write(f"from ultralytics import YOLO\nYOLO('{LAST}').train(resume=True)", "go.py")
    assert check("python go.py").status() == 1
    write(f"from ultralytics import YOLO\nYOLO('{LAST}').train(resume=True, **more())", "any.py")
    assert check("python any.py").status() != 1
