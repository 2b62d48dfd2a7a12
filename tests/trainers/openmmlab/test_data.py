"""Counting the samples of OpenMMLab's and Det3D's datasets. The lengths are worked out by hand."""

import json
import pickle

import numpy as np
import pytest
from support import cli, write

MMCV = """\
model = dict(type='Detector')
optimizer = dict(type='SGD', lr=0.01)
optimizer_config = dict()
lr_config = dict(policy='fixed')
total_epochs = 1
data = dict(samples_per_gpu=1, train=%r)
"""
EARLY = MMCV.replace("samples_per_gpu", "imgs_per_gpu")
DET3D = """\
lr_config = dict(type='one_cycle', lr_max=0.1, moms=[0.9, 0.8], div_factor=2, pct_start=0.5)
total_epochs = 1
data = dict(samples_per_gpu=1, train=%r)
"""
MMENGINE = """\
model = dict(type='Detector')
optim_wrapper = dict(optimizer=dict(type='SGD', lr=0.01))
train_cfg = dict(by_epoch=True, max_epochs=1)
train_dataloader = dict(batch_size=1, sampler=dict(type='DefaultSampler'), dataset=%r)
"""
COCO = {"type": "CocoDataset", "ann_file": "coco.json"}
DOTA = {"type": "DOTADataset", "ann_file": "labels/"}
NUSCENES = {"type": "NuScenesDataset", "ann_file": "old.pkl", "classes": ["car", "bus"]}
FILTERED = {"filter_cfg": {"filter_empty_gt": True, "min_size": 32}}
# Each frame's objects: the class, and whether it is valid.
FRAMES = [[("car", True)]] * 5 + [[("car", True), ("bus", True)], [("bus", False)], []] * 2


@pytest.fixture(autouse=True)
def data():
    # A person, a person on a tiny image, a drone, a drone, and nothing.
    images = [{"id": n, "width": 64, "height": 31 if n == 1 else 48} for n in range(5)]
    boxes = [
        {"image_id": n, "category_id": 1 + n // 2, "iscrowd": 1, "area": np.nan} for n in range(4)
    ]
    categories = [{"id": 1, "name": "person"}, {"id": 2, "name": "drone"}]
    write(
        json.dumps({"images": images, "annotations": boxes, "categories": categories}), "coco.json"
    )
    write(pickle.dumps(images), "images.pkl")
    box = "0 0 9 0 9 9 0 9 ship"
    labels = (f"{box} 0\n", f"{box} 2\n", "0 0 9 9 9 10 0 1 ship 0\n", "")  # the third is thin
    for number, text in enumerate(labels):
        write(text, f"labels/{number}.txt")
    old = [
        {
            "timestamp": -number,
            "gt_names": np.array([name for name, _ in frame]),
            "valid_flag": np.array([is_valid for _, is_valid in frame]),
        }
        for number, frame in enumerate(FRAMES)
    ]
    write(pickle.dumps({"infos": old}), "old.pkl")
    write(pickle.dumps(old), "list.pkl")
    label = {"car": 0, "bus": 3}
    new = [[{"bbox_label_3d": label[n], "num_lidar_pts": int(ok)} for n, ok in f] for f in FRAMES]
    write(pickle.dumps({"data_list": [{"instances": each} for each in new]}), "new.pkl")


def check(trainer, dataset, *options):
    config = write(trainer % (dataset,), "a.py")
    result = cli("check", "--format", "json", *options, "python", "tools/train.py", config)
    answer = json.loads(result.stdout)
    said = " ".join(f"{found['message']} {found['help']}" for found in answer["findings"])
    return answer["samples"], result.exit_code, said


def cbgs(dataset):
    return {"type": "CBGSDataset", "dataset": dataset}


def repeat_dataset(dataset):
    return {"type": "RepeatDataset", "times": 3, "dataset": dataset}


@pytest.mark.parametrize(
    ("trainer", "dataset", "samples"),
    [
        (MMCV, COCO, 1),
        (MMCV, COCO | {"classes": ["person", "drone"]}, 3),
        (MMCV, COCO | {"filter_empty_gt": False}, 4),
        (MMCV, COCO | {"ann_file": ["coco.json", "coco.json"]}, 2),
        (EARLY, COCO, 3),
        (EARLY, {"type": "CustomDataset", "ann_file": "images.pkl"}, 4),
        (MMENGINE, COCO, 5),
        (MMENGINE, COCO | {"indices": -2}, 2),
        (MMENGINE, COCO | FILTERED | {"metainfo": {"classes": "drone"}}, 2),
        (MMCV, DOTA, 2),
        (MMCV, DOTA | {"difficulty": 1}, 1),
        (MMCV, DOTA | {"filter_empty_gt": False}, 4),
        (MMENGINE, DOTA | FILTERED, 3),
        (MMCV, repeat_dataset(DOTA), 2),
        (MMCV, [repeat_dataset(DOTA), DOTA], 8),
        (MMENGINE, {"type": "ConcatDataset", "datasets": [DOTA, COCO]}, 9),
        (MMCV, NUSCENES | {"data_root": "not joined", "load_interval": 4}, 3),
        (MMCV, {"type": "KittiDataset", "ann_file": "list.pkl"}, 11),
        # Each class gets half of the frames that hold either: 7 + 4, or 7 + 2 valid ones.
        (MMCV, cbgs(NUSCENES), 10),
        (MMCV, cbgs(NUSCENES | {"use_valid_flag": True}), 8),
        (
            MMENGINE,
            cbgs(
                {
                    "type": "NuScenesDataset",
                    "ann_file": "new.pkl",
                    "metainfo": {"classes": ["car", "bus"]},
                }
            ),
            8,
        ),
        (
            DET3D,
            {"type": "NuScenesDataset", "info_path": "list.pkl", "class_names": ["car", "bus"]},
            10,
        ),
        (DET3D, {"type": "WaymoDataset", "info_path": "list.pkl", "load_interval": 2}, 6),
    ],
    ids=lambda value: "" if isinstance(value, str) else None,
)
def test_the_samples_are_counted_as_the_dataset_filters_them(trainer, dataset, samples):
    assert check(trainer, dataset)[:2] == (samples, 0)


@pytest.mark.parametrize(
    ("trainer", "dataset", "status", "words"),
    [
        (MMCV, COCO, 0, "classes=('person', 'drone')"),
        (MMENGINE, COCO | FILTERED | {"metainfo": {"classes": ["person", "Drone"]}}, 0, "'Drone'"),
        (MMCV, cbgs(NUSCENES | {"classes": ["car", "truck"]}), 1, "no frame has 'truck'"),
        (MMCV, DOTA | {"ann_file": "absent/"}, 1, "absent does not exist"),
        (MMCV, DOTA | {"ann_file": "."}, 1, "no .txt files"),
        (MMCV, DOTA | {"ann_file": "coco.json"}, 2, "coco.json"),
        (MMCV, COCO | {"ann_file": "old.pkl"}, 1, "not a whole JSON file"),
        (MMCV, NUSCENES | {"load_interval": 0}, 2, "old.pkl"),
        (MMCV, {"type": "VOCDataset", "ann_file": "coco.json"}, 2, "cannot count a VOCDataset"),
        (MMCV, {"type": "ClassBalancedDataset", "dataset": COCO}, 2, "ClassBalancedDataset"),
        (MMCV, COCO | {"file_client_args": {"backend": "petrel"}}, 2, "on this machine"),
    ],
    ids=lambda value: "" if isinstance(value, str) else None,
)
def test_a_fault_in_the_data_is_reported_with_its_exit_code(trainer, dataset, status, words):
    _, exit_code, said = check(trainer, dataset)
    assert (exit_code, words in said) == (status, True)


def test_labels_with_dotas_header_crash_the_trainer():
    write("imagesource:GoogleEarth\ngsd:0.1\n", "labels/raw.txt")
    _, exit_code, said = check(MMCV, DOTA)
    assert (exit_code, "line 1 of labels/raw.txt" in said) == (1, True)


@pytest.mark.parametrize(
    ("name", "body", "samples"),
    [
        ("Drones(CocoDataset)", "CLASSES = ('drone',)", 2),
        ("Drones(CocoDataset)", "METAINFO = dict(classes=('drone', 'person'))", 3),
        ("DOTADataset(CocoDataset)", "CLASSES = ('drone',)", 2),
        ("CocoDataset(CustomDataset)", "CLASSES = ('drone',)", 2),
        ("Drones(CocoDataset)", "CLASSES = tuple(names)", None),
        ("Drones(CocoDataset)", "def _filter_imgs(self): pass", None),
        ("Drones(CocoDataset)", "def __init__(self): self.data_infos = []", None),
    ],
)
def test_a_checkouts_dataset_class_is_counted_if_it_loads_as_a_stock_one(name, body, samples):
    write("import mmdet", "tools/train.py")
    write(f"class {name}:\n    {body}\n", "mmdet/datasets/mine.py")
    assert check(MMCV, COCO | {"type": name.partition("(")[0]})[0] == samples


def test_plot_counts_from_the_checkouts_folder(monkeypatch):
    write("import mmrotate", "tools/train.py")
    write(MMCV % DOTA, "configs/a.py")
    monkeypatch.chdir("configs")
    assert json.loads(cli("plot", "a.py", "--format", "json").stdout)["iterations"] == 2


# CocoDataset's filter in MMDetection 1.0 and 2.2.
FILTER = """\
class CocoDataset(CustomDataset):
    def _filter_imgs(self, min_size=32):
        valid_inds = []
        ids_with_ann = set(_['image_id'] for _ in self.coco.anns.values())
        for i, img_info in enumerate(self.%s_infos):
            if %sself.img_ids[i] not in ids_with_ann:
                continue
            if min(img_info['width'], img_info['height']) >= min_size:
                valid_inds.append(i)
        return valid_inds
"""
FIRST = FILTER % ("img", "")
SECOND = FILTER % ("data", "self.filter_empty_gt and ")


@pytest.mark.parametrize(
    ("code", "section", "samples", "changed"),
    [
        (SECOND, {}, 3, ""),
        (SECOND, {"classes": ["drone"]}, 2, ""),
        (SECOND, {"filter_empty_gt": False}, 4, ""),
        (FIRST, {"filter_empty_gt": False}, 3, ""),
        (SECOND.replace("valid_inds = []", "valid_inds = []; print('filtering')"), {}, 3, ""),
        (SECOND.replace("return valid_inds", "return valid_inds[::2]"), {}, 3, "_filter_imgs"),
        (f"{SECOND}    def __init__(self): self.data_infos += more", {}, 3, "__init__"),
        (SECOND.replace(">=", "<"), {"ann_file": "elsewhere"}, None, "_filter_imgs"),
    ],
)
def test_an_edit_to_a_stock_dataset_class_is_named(code, section, samples, changed):
    write("import mmdet", "tools/train.py")
    write(code, "mmdet/datasets/coco.py")
    counted, exit_code, said = check(MMCV, COCO | section)
    assert (counted, exit_code) == (samples, 0 if samples else 2)
    assert (f"has changed CocoDataset.{changed}" in said) == bool(changed)


# As in MMDetection3D 1.1 to 1.4.
CLASSES_OF_FRAME = """\
class NuScenesDataset(BaseDataset):
    def get_cat_ids(self, idx):
        info = self.get_data_info(idx)
        gt_labels = info['ann_info']['gt_labels_3d'].tolist()
        return set(gt_labels)
"""


@pytest.mark.parametrize(
    ("code", "dataset", "is_uncertain"),
    [
        (CLASSES_OF_FRAME, cbgs(NUSCENES), False),
        (CLASSES_OF_FRAME.replace(" set(", " list("), cbgs(NUSCENES), True),
        (CLASSES_OF_FRAME.replace(" set(", " list("), NUSCENES, False),
    ],
)
def test_resampling_by_other_classes_is_uncertain(code, dataset, is_uncertain):
    write("import mmdet3d", "tools/train.py")
    write(code, "mmdet3d/datasets/nuscenes.py")
    assert ("changed NuScenesDataset.get_cat_ids" in check(MMCV, dataset)[2]) == is_uncertain


@pytest.mark.parametrize(
    ("text", "status"), [("", 1), ('{"images": [{"id": 1, "wid', 1), ('{"images": 3}', 2)]
)
def test_a_coco_file_that_is_cut_off_crashes_the_trainer(text, status):
    write(text, "coco.json")
    assert check(MMENGINE, COCO)[1] == status


# MMEngine 0.10.7's BaseDataset gave these lengths for five samples, and raised IndexError below.
@pytest.mark.parametrize(("indices", "samples"), [(9, 5), (-9, 5), ([0, 4, -5, 4], 4)])
def test_a_number_of_indices_stops_at_the_datasets_end(indices, samples):
    assert check(MMENGINE, COCO | {"indices": indices})[:2] == (samples, 0)


@pytest.mark.parametrize("index", [5, -6])
def test_a_listed_index_beyond_the_dataset_crashes_the_trainer(index):
    _, status, said = check(MMENGINE, COCO | {"indices": [0, index]})
    assert status == 1
    assert f"indices has {index}, but the dataset has only 5 samples" in said


def data_findings(trainer, dataset, *options):
    config = write(trainer % (dataset,), "a.py")
    command = ("python", "tools/train.py", config)
    result = cli("check", "--format", "json", "--samples", 40, *options, *command)
    answer = json.loads(result.stdout)
    assert answer["samples"] == 40
    return [each["severity"] for each in answer["findings"] if each["rule"] == "unusable-data"]


@pytest.mark.parametrize(
    ("trainer", "dataset"),
    [
        (MMENGINE, COCO | {"ann_file": "absent.json"}),
        (MMCV, COCO | {"ann_file": "absent.json"}),
        (MMCV, COCO | {"classes": "absent.txt"}),
        (DET3D, {"type": "WaymoDataset", "info_path": "absent.pkl"}),
    ],
    ids=["mmengine", "mmcv", "classes", "det3d"],
)
def test_absent_data_under_a_given_count_stops_only_a_run_here(trainer, dataset):
    assert data_findings(trainer, dataset) == ["warning"]
    assert data_findings(trainer, dataset, "--run") == ["error"]


@pytest.mark.parametrize(
    ("trainer", "dataset"),
    [
        (MMENGINE, COCO | {"ann_file": "cut.pkl"}),
        (MMCV, COCO | {"classes": "drone"}),
        (DET3D, {"type": "WaymoDataset", "info_path": "cut.pkl"}),
    ],
    ids=["mmengine", "mmcv", "det3d"],
)
def test_faulty_data_is_an_error_under_a_given_count(trainer, dataset):
    write(pickle.dumps([1, 2, 3])[:-4], "cut.pkl")
    assert data_findings(trainer, dataset) == ["error"]


def test_an_absent_file_does_not_hide_a_fault_in_the_next():
    dataset = COCO | {"ann_file": ["absent.json", "old.pkl"]}
    assert sorted(data_findings(MMCV, dataset)) == ["error", "warning"]


def test_the_wide_images_on_the_disk_do_not_pad_a_given_count():
    # The disk has one wide image. Taken as one of the 40, it would add an eleventh batch.
    config = write(MMCV.replace("per_gpu=1", "per_gpu=4") % COCO, "a.py")
    result = cli("check", "--format", "json", "--samples", 40, "python", "tools/train.py", config)
    assert json.loads(result.stdout)["iterations"] == 10


PRETRAIN = f"default_scope = 'mmpretrain'\n{MMENGINE}"
LISTED = {"type": "CustomDataset", "ann_file": "train.txt"}


@pytest.mark.parametrize(
    ("trainer", "dataset", "text"),
    [
        (PRETRAIN, LISTED, "a.jpg 0\r\nmy cat.jpg 1\r\nc.jpg 1"),
        (PRETRAIN, LISTED | {"with_label": False}, "a.jpg\nb.jpg\nc.jpg\n"),
        (MMENGINE, LISTED | {"type": "mmcls.CustomDataset"}, "a.jpg 0\n" * 3),
        (MMENGINE.replace("Detector", "ImageClassifier"), LISTED, "a.jpg 0\n" * 3),
        (MMCV, LISTED | {"data_prefix": "images"}, "a.jpg 0\n" * 3),
    ],
    ids=["labelled", "unlabelled", "scoped type", "model", "mmcls 0.x"],
)
def test_a_classifier_has_an_image_on_each_line(trainer, dataset, text):
    write(text.encode(), "train.txt")
    assert check(trainer, dataset)[:2] == (3, 0)


@pytest.mark.parametrize("line", ["", "b.jpg", "b.jpg cat"])
def test_a_line_without_a_class_number_crashes_a_classifier(line):
    write(f"a.jpg 0\n{line}\n", "train.txt")
    _, status, said = check(PRETRAIN, LISTED)
    assert (status, "line 2 of train.txt" in said) == (1, True)


@pytest.mark.parametrize(
    ("trainer", "dataset"),
    [
        (MMCV, LISTED),
        (MMCV, LISTED | {"ann_file": "coco.json"}),
        (MMCV, LISTED | {"ann_file": "images.pkl", "img_dir": "images"}),
        (MMCV, {"type": "KittiDataset", "ann_file": "train.txt"}),
        (MMENGINE, LISTED),
        (f"default_scope = 'mmpose'\n{MMENGINE}", COCO),
    ],
    ids=["text", "other JSON", "mmseg", "3D", "no library", "mmpose"],
)
def test_another_class_or_format_asks_for_the_count(trainer, dataset):
    write("a.jpg 0\n", "train.txt")
    samples, status, said = check(trainer, dataset)
    assert (samples, status, "--samples" in said) == (None, 2, True)


def test_mmdetections_list_of_images_may_be_json():
    sizes = [{"width": 64, "height": height} for height in (31, 32, 48)]
    write(json.dumps(sizes), "images.json")
    assert check(MMCV, LISTED | {"ann_file": "images.json"})[:2] == (2, 0)


def test_a_users_own_custom_dataset_loads_as_its_parent():
    write("import mmdet", "tools/train.py")
    write("class CustomDataset(CocoDataset):\n    pass\n", "mmdet/datasets/mine.py")
    assert check(MMENGINE, COCO | {"type": "CustomDataset"})[:2] == (5, 0)
