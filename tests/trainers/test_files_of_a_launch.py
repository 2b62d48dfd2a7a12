"""The model, the validation data, the classes and the output folder that a launch names.

What each trainer does with them is taken from its source.
"""

import json
import os
import pickle
import shlex
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from support import cli, dota, openpcdet, write

import lrviz
from lrviz.trainers import starting

YOLO = "yolo detect train data=yard.yaml optimizer=SGD epochs=5 batch=2 warmup_epochs=0"
MM = "python tools/train.py a.py"
PCDET = "python train.py --cfg_file cfgs/a.yaml"
MMCV = """\
model = dict(type='Detector')
optimizer = dict(type='SGD', lr=0.01)
optimizer_config = dict()
lr_config = dict(policy='fixed')
total_epochs = 2
data = dict(samples_per_gpu=1, train=%r, val=%r)
"""
MMENGINE = """\
model = dict(type='Detector', head=dict(num_classes=2))
optim_wrapper = dict(optimizer=dict(type='SGD', lr=0.01))
train_cfg = dict(by_epoch=True, max_epochs=1)
train_dataloader = dict(batch_size=1, sampler=dict(type='DefaultSampler'), dataset=%r)
val_dataloader = dict(dataset=%r)
val_cfg = dict()
"""
DET3D = """\
lr_config = dict(type='one_cycle', lr_max=0.1, moms=[0.9, 0.8], div_factor=2, pct_start=0.5)
total_epochs = 10
data = dict(samples_per_gpu=1, train=%r, val=%r)
"""
DOTA = {"type": "DOTADataset", "ann_file": "labels/"}
BOX = "0 0 9 0 9 9 0 9"


def check(command, torch="2.5", **options):
    return lrviz.check(command, torch=torch, **options)


def messages(result, severity):
    """Join the messages and remedies of all findings that have this severity."""
    findings = (finding for finding in result.findings if finding.severity == severity)
    return " ".join(f"{finding.message}: {finding.help}" for finding in findings)


def corrected(result):
    return next(shlex.join(each.proposal.words) for each in result.findings if each.proposal)


def picture(path):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Image.new("L", (32, 32)).save(path)


@pytest.fixture
def yard(monkeypatch):
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    monkeypatch.setenv("YOLO_CONFIG_DIR", "settings")
    for name in ("train/0", "train/1", "val/0"):
        picture(f"yard/images/{name}.jpg")
        write("0 0.5 0.5 0.2 0.2\n1 0.3 0.3 0.1 0.1\n", f"yard/labels/{name}.txt")
    keys = "train: images/train\nval: images/val\nnames: [a, b]\n"
    write(f"path: {Path('yard').absolute()}\n{keys}", "yard.yaml")


def coco(name, labels=("person",)):
    numbers = range(len(labels))
    contents = {
        "images": [{"id": n, "width": 64, "height": 48} for n in numbers],
        "annotations": [{"image_id": n, "category_id": n} for n in numbers],
        "categories": [{"id": n, "name": labels[n]} for n in numbers],
    }
    return {"type": "CocoDataset", "ann_file": write(json.dumps(contents), name)}


def pcdet(dataset="KittiDataset", labels=("Car",), val_frames=1):
    data = (
        f"{dataset}\n  DATA_PATH: data\n  DATA_SPLIT: {{train: train, test: val}}\n"
        "  INFO_PATH: {train: [train.pkl], test: [val.pkl]}"
    )
    write("CLASS_NAMES: [Car]\n" + openpcdet().replace("KittiDataset", data), "tools/cfgs/a.yaml")
    frames = [{"annos": {"name": np.array([label])}} for label in labels] * 10
    write(pickle.dumps(frames), "tools/data/train.pkl")
    if val_frames is not None:
        write(pickle.dumps(frames[:val_frames]), "tools/data/val.pkl")
    os.chdir("tools")


@pytest.mark.usefixtures("yard")
class TestYolo:
    @pytest.mark.parametrize(
        ("typed", "intended"),
        [
            ("model=yolov11n.pt", "model=yolo11n.pt"),
            ("model=yolov11n", "model=yolo11n"),
            ("model=yolo8s.pt", "model=yolov8s.pt"),
            ("model=YOLOv8n.pt", "model=yolov8n.pt"),
            ("model=yolo11n_seg.pt", "model=yolo11n-seg.pt"),
            ("model=yolo11n-segment.pt", "model=yolo11n-seg.pt"),
            ("model=yolov12m.yaml", "model=yolo12m.yaml"),
            (
                "model=yolo11n.yaml pretrained=yolov11n.pt",
                "model=yolo11n.yaml pretrained=yolo11n.pt",
            ),
            ("model=mine.pt", "model=tools/mine.pt"),
        ],
    )
    def test_a_model_that_is_not_there_gets_the_near_name(self, typed, intended):
        write("", "tools/mine.pt")
        result = check(f"{YOLO} {typed}")
        assert (result.status(), corrected(result)) == (1, f"{YOLO} {intended}")

    @pytest.mark.parametrize(
        "model",
        [
            *("yolo11n.pt", "yolo11n", "yolov5s.pt", "yolov9c.pt", "rtdetr-l.pt", "new/yolo26x.pt"),
            *("yolov8s-worldv2.pt", "yolo11n.yaml", "yolov8n-p2.yaml", "mine2n.yaml"),
            "https://example.org/yolov11n.pt",
        ],
    )
    def test_a_model_that_the_trainer_finds_draws_no_warning(self, model):
        write("nc: 2\n", "mine2.yaml")
        result = check(f"{YOLO} model={model}")
        assert (result.status(), messages(result, "warning")) == (0, "")

    @pytest.mark.parametrize(("model", "status"), [("yolov9n.pt", 1), ("yolov8x6-oiv7.pt", 0)])
    def test_only_a_plain_name_is_certain_to_be_unpublished(self, model, status):
        result = check(f"{YOLO} model={model}")
        assert result.status() == status
        assert f"there is no {model}" in messages(result, "error" if status else "warning")

    @pytest.mark.parametrize(
        ("model", "status"),
        [("yolov12n.pt", 0), ("yolov12n.yaml", 0), ("yolov11n.pt", 1), ("yolov8n-cbam.yaml", 1)],
    )
    def test_a_fork_has_models_of_its_own(self, model, status):
        write("__version__ = '8.3.63'\n", "ultralytics/__init__.py")
        names = "REPO = 'ultralytics/assets'\nNAMES = [f'yolov12{k}.pt' for k in 'ns']\n"
        write(names, "ultralytics/utils/downloads.py")
        write("nc: 80\n", "ultralytics/cfg/models/v12/yolov12.yaml")
        assert check(f"{YOLO} model={model}").status() == status

    @pytest.mark.parametrize(
        ("device", "status"),
        [("0", 1), ("0,1", 1), ("cuda", 1), ("cuda:0", 1), ("cpu", 0), ("-1", 0)],
    )
    def test_a_cpu_build_of_torch_is_an_error_only_for_a_gpu_device(self, device, status):
        assert check(f"{YOLO} device={device}", torch="2.5.1+cpu").status() == status

    def test_a_model_typo_in_a_script_gets_the_near_name(self):
        write(
            "from ultralytics import YOLO\nYOLO('yolov11n.pt').train(data='yard.yaml')\n", "go.py"
        )
        assert "did you mean yolo11n.pt?" in messages(check("python go.py"), "error")

    def test_a_script_that_falls_back_to_the_cpu_needs_no_cuda(self):
        script = (
            "import torch\nfrom ultralytics import YOLO\n"
            "device = 0 if torch.cuda.is_available() else 'cpu'\n"
            "YOLO('yolo11n.pt').train(data='yard.yaml', device=device)\n"
        )
        assert check(f"python {write(script, 'go.py')}", torch="2.5.1+cpu").status() == 0

    @pytest.mark.parametrize("content", [None, b"no image"])
    def test_validation_images_are_loaded_even_without_validating(self, content):
        os.remove("yard/images/val/0.jpg")
        if content:
            write(content, "yard/images/val/0.jpg")
        result = check(f"{YOLO} val=False")
        assert (result.status(), result.simulation.iterations) == (1, 5)
        assert "in the validation data" in messages(result, "error")

    def test_a_classifier_needs_validation_images(self):
        picture("pets/train/cat/0.jpg")
        command = "yolo classify train model=yolo11n-cls.pt data=pets optimizer=SGD"
        assert "there is no" in messages(check(command), "error")
        picture("pets/test/cat/0.jpg")
        assert check(command).status() == 0

    @pytest.mark.parametrize(("version", "status"), [("8.3.0", 1), ("8.3.66", 0)])
    def test_an_old_release_keeps_a_label_one_beyond_the_classes(self, version, status):
        write("2 0.5 0.5 0.2 0.2\n", "yard/labels/train/0.txt")
        assert check(YOLO, trainer_version=version).status() == status

    def test_a_project_folder_under_a_file_is_an_error(self):
        result = check(f"{YOLO} project={Path('yard.yaml/runs').absolute()}")
        assert "yard.yaml is a file" in messages(result, "error")


@pytest.mark.parametrize(
    ("config", "labels", "more", "when"),
    [
        (MMENGINE, None, "", "at start"),
        (MMENGINE, (), "", "at start"),
        (MMENGINE, None, "--cfg-options val_cfg=None", ""),
        (MMCV, None, "", "at start"),
        (MMCV, (), "", "at its first evaluation"),
        (MMCV, (), "--cfg-options evaluation.interval=3", ""),
        (MMCV, None, "--no-validate", ""),
        (MMCV + "workflow = [('train', 1), ('val', 1)]", None, "--no-validate", "at start"),
        (MMCV, ("drone",), "", ""),  # it is not filtered by class
        (MMCV.replace("samples_per", "imgs_per"), None, "", ""),
        (MMCV.replace("samples_per", "imgs_per"), None, "--validate", "at start"),
    ],
)
def test_openmmlab_crashes_on_bad_validation_data_only_if_it_loads_it(config, labels, more, when):
    write(config % (coco("train.json"), coco("val.json", labels or ())), "a.py")
    if labels is None:
        os.remove("val.json")
    result = check(f"{MM} {more}")
    assert result.status() == bool(when)
    assert not when or f"crashes {when}" in messages(result, "error")


@pytest.mark.parametrize(("workflow", "status"), [("", 0), (", ('val', 1)", 1)])
def test_det3d_loads_validation_only_for_its_workflow(workflow, status):
    train = {"type": "WaymoDataset", "info_path": write(pickle.dumps([{}] * 9), "train.pkl")}
    config = DET3D % (train, train | {"info_path": "val.pkl"})
    write(f"{config}workflow = [('train', 1){workflow}]\n", "a.py")
    assert check(MM).status() == status


@pytest.mark.parametrize("val_frames", [None, 0])
def test_openpcdet_evaluates_only_after_training(val_frames):
    pcdet(val_frames=val_frames)
    result = check(PCDET)
    assert result.status() == 0
    assert "crashes in the evaluation after the last epoch" in messages(result, "warning")


@pytest.mark.parametrize(
    ("config", "dataset", "line", "status"),
    [
        (MMENGINE, DOTA, f"{BOX} tractor 0", 1),
        (MMENGINE, DOTA, f"{BOX} container-crane 0", 1),
        (MMENGINE, DOTA | {"type": "DOTAv15Dataset"}, f"{BOX} container-crane 0", 0),
        (MMENGINE, DOTA | {"metainfo": {"classes": ["ship", "tractor"]}}, f"{BOX} tractor 0", 0),
        (MMCV, DOTA, f"{BOX} tractor 0", 1),
        (MMCV, DOTA | {"classes": ["ship"]}, f"{BOX} plane 0", 1),
        (MMCV, DOTA, "0 0 9 0 9 1 0 1 tractor 0", 0),  # too thin to be looked up
    ],
)
def test_mmrotate_looks_each_label_up(config, dataset, line, status):
    write(f"{BOX} ship 0\n{line}\n", "labels/0.txt")
    write(config % (dataset, dataset), "a.py")
    result = check(MM)
    assert result.status() == status
    assert ("line 2 of labels/0.txt has the unknown class" in messages(result, "error")) == status


@pytest.mark.parametrize(
    ("config", "line", "status"),
    [
        (MMENGINE, "", 1),
        (MMENGINE, "gsd:0.14", 1),
        (MMENGINE, f"{BOX} ship", 1),
        (MMENGINE, f"{BOX} ship 0.0", 1),
        (MMENGINE, f"{BOX} ship 0 more", 0),
        (MMCV, "", 0),
        (MMCV, "1 2 3", 0),
        (MMCV, "gsd:0.14", 1),
        (MMCV, f"{BOX} ship", 1),
    ],
)
def test_mmrotate_parses_every_line(config, line, status):
    write(f"{BOX} ship 0\n{line}\n", "labels/0.txt")
    write(config % (DOTA, DOTA), "a.py")
    result = check(MM)
    assert result.status() == status
    assert ("line 2 of labels/0.txt is not a box" in messages(result, "error")) == status


def test_classes_that_are_edited_in_the_installed_mmrotate_are_known():
    write(f"{BOX} tractor 0\n", "labels/0.txt")
    write(MMCV % (DOTA, DOTA), "a.py")
    write("class DOTADataset:\n    CLASSES = ('tractor',)\n", "site/mmrotate/datasets/dota.py")
    assert check(f"PYTHONPATH=site {MM}").status() == 0


def test_labels_that_count_from_one_are_an_error():
    dataset = {"type": "mmpretrain.CustomDataset", "ann_file": write("a.jpg 1\nb.jpg 2\n", "a.txt")}
    write(MMENGINE % (dataset, dataset), "a.py")
    assert "line 2 of a.txt has the class 2" in messages(check(MM), "error")


@pytest.mark.parametrize(
    ("dataset", "label", "severities"),
    [
        ("KittiDataset", "Van", []),
        ("CustomDataset", "Van", ["note"]),
        ("KittiDataset", "car", ["warning"]),
    ],
)
def test_openpcdet_drops_other_labels(dataset, label, severities):
    pcdet(dataset, ("Car", label))
    dropped = [each for each in check(PCDET).findings if each.rule == "skipped-data"]
    assert [each.severity for each in dropped] == severities


@pytest.mark.parametrize(("label", "severity"), [("drone", "note"), ("Person", "warning")])
def test_coco_drops_other_labels(label, severity):
    dataset = coco("train.json", ("person", label)) | {"classes": ["person"]}
    write(MMCV % (dataset, dataset), "a.py")
    assert f"silently drops the labels '{label}'" in messages(check(MM), severity)


def test_an_output_folder_under_a_file_is_an_error_on_this_machine():
    write(MMCV % (coco("train.json"), coco("val.json")), "a.py")
    command = f"{MM} --work-dir a.py/run"
    assert "a.py is a file" in messages(check(command), "error")
    assert "if it runs on this machine" in messages(check(command, samples=9), "warning")


@pytest.mark.parametrize(
    ("denied", "message"),
    [(os.W_OK, "when it saves its first checkpoint"), (os.R_OK, "cannot be listed")],
)
def test_a_folder_of_checkpoints_without_permission_is_an_error(monkeypatch, denied, message):
    Path("output/a/default/ckpt").mkdir(parents=True)
    pcdet()
    # Permissions do not bind root, as whom the tests may run.
    monkeypatch.setattr(
        os, "access", lambda path, mode: Path(path).name != "ckpt" or not mode & denied
    )
    assert message in messages(check(PCDET), "error")


def test_a_file_that_cannot_be_read_gets_a_verdict(monkeypatch):
    def refuse(plan, command):
        raise PermissionError(13, "Permission denied", "labels")

    pcdet()
    monkeypatch.setattr(starting, "_count_samples", refuse)
    result = cli("check", "--format", "json", "--torch", "2.5", *PCDET.split())
    assert result.exit_code == 1
    assert "cannot read labels" in str(json.loads(result.stdout)["findings"])


@pytest.mark.parametrize(("more", "status"), [("", 0), ("--train_with_eval", 1)])
def test_pointrcnn_loads_validation_only_if_asked(more, status):
    write("000000\n", "data/KITTI/ImageSets/train.txt")
    write("Car 0 0 0 0 0 9 9 1 1 1 0 1 9 0\n", "data/KITTI/object/training/label_2/000000.txt")
    keys = "OPTIMIZER: adam_onecycle, LR: 0.002, BN_DECAY_STEP_LIST: [1000], VAL_SPLIT: val"
    write(f"CLASSES: Car\nRPN: {{ENABLED: true}}\nTRAIN: {{{keys}}}\n", "tools/a.yaml")
    os.chdir("tools")
    flags = f"--cfg_file a.yaml --train_mode rpn --batch_size 1 --epochs 200 {more}"
    result = check(f"python train_rcnn.py {flags}")
    assert ("in the validation data, there is no" in messages(result, "error")) == status
    assert result.status() == status


@pytest.mark.parametrize(("ending", "is_warned"), [("", False), ("test_dota.main()\n", True)])
def test_dota_reads_its_test_set_only_in_a_test_half(ending, is_warned):
    write("a\n", "data/train.txt")
    write("0 0 99 0 99 99 0 99 ship 0\n", "data/labelTxt/a.txt")
    Path("data/images").mkdir()
    Image.new("L", (128, 128)).save("data/images/a.png")
    dataset = "dataset: {dataset: DOTA, dataset_path: data, image_set: train}\n"
    write(dota(top=dataset, warmup="false"), "a.yaml")
    write(f"import train_end2end, test_dota\ntrain_end2end.main()\n{ending}", "go.py")
    assert ("2007_test.txt" in messages(check("python go.py --cfg a.yaml"), "warning")) == is_warned
