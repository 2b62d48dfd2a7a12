"""Counting the images of classifiers and of MMSegmentation. The lengths are counted by hand."""

import json
from pathlib import Path

import pytest
from support import cli, write

MMCV = """\
model = dict(type='Net')
optimizer = dict(type='SGD', lr=0.01)
optimizer_config = dict()
lr_config = dict(policy='fixed')
total_epochs = 1
data = dict(samples_per_gpu=1, train=%r)
"""
MMENGINE = """\
model = dict(type='Net')
optim_wrapper = dict(optimizer=dict(type='SGD', lr=0.01))
train_cfg = dict(by_epoch=True, max_epochs=1)
train_dataloader = dict(batch_size=1, sampler=dict(type='DefaultSampler'), dataset=%r)
"""
PRETRAIN = f"default_scope = 'mmpretrain'\n{MMENGINE}"
PETS = {"type": "CustomDataset", "data_root": "pets", "data_prefix": "train"}
IMAGENET = {"type": "ImageNet", "data_root": "pets", "split": "train", "classes": ["cat", "dog"]}
PREFIXES = {"img_path": "images", "seg_map_path": "maps"}
ROADS = {"type": "BaseSegDataset", "data_root": "roads", "data_prefix": PREFIXES}
OLD_ROADS = {"type": "CustomDataset", "data_root": "roads", "img_dir": "images"}
FILES = {
    # 4 images in the classes' folders, and 1 beside them.
    "pets/train": "cat/1.jpg cat/2.JPEG cat/.3.jpg cat/4.gif dog/1.png dog/young/2.bmp loose.jpg",
    # 3 end in .jpg, 4 in .png, and 1 of those in _leftImg8bit.png.
    "roads/images": "1.jpg 2.jpg 3.JPG .4.jpg .old/5.jpg 6.png 7.png 8.png a/9_leftImg8bit.png",
    "roads/more": "1.jpg 2.jpg",
}


@pytest.fixture(autouse=True)
def data():
    for folder, names in FILES.items():
        for name in names.split():
            write("", f"{folder}/{name}")
    write("1\n2\n6\n7\n8\n9\n", "roads/train.txt")
    write("1\n", "roads/extra.txt")


def check(trainer, dataset, *options):
    config = write(trainer % (dataset,), "a.py")
    result = cli("check", "--format", "json", *options, "python", "tools/train.py", config)
    answer = json.loads(result.stdout)
    said = " ".join(f"{found['message']} {found['help']}" for found in answer["findings"])
    return answer | {"exit": result.exit_code, "said": said}


def checkout(library, code):
    write(f"import {library}\nfrom mmengine.runner import Runner", "tools/train.py")
    write(code, f"{library}/datasets.py")


@pytest.mark.parametrize(
    ("trainer", "dataset", "samples"),
    [
        (PRETRAIN, PETS, 4),
        (PRETRAIN, {"type": "CustomDataset", "data_root": "pets/train"}, 4),
        (PRETRAIN, PETS | {"data_prefix": {"img_path": "train"}}, 4),
        (PRETRAIN, PETS | {"with_label": False}, 5),
        (PRETRAIN, PETS | {"extensions": [".GIF", ".jpg"]}, 2),
        (PRETRAIN, PETS | {"metainfo": {"classes": ["cat", "dog"]}, "indices": 3}, 3),
        (PRETRAIN, IMAGENET, 4),
        (MMCV, {"type": "CustomDataset", "data_prefix": "pets/train", "ann_file": None}, 4),
        (MMENGINE, ROADS, 3),
        (MMENGINE, ROADS | {"img_suffix": ".png"}, 4),
        (MMENGINE, ROADS | {"type": "LoveDADataset"}, 4),
        (MMENGINE, ROADS | {"type": "CityscapesDataset"}, 1),
        (MMENGINE, ROADS | {"type": "PascalVOCDataset", "ann_file": "train.txt"}, 6),
        (MMENGINE, ROADS | {"ann_file": "more"}, 3),
        (MMCV, OLD_ROADS, 3),
        (MMCV, OLD_ROADS | {"type": "PotsdamDataset"}, 4),
        (MMCV, OLD_ROADS | {"img_dir": ["images", "more"]}, 5),
        (MMCV, OLD_ROADS | {"split": "train.txt"}, 6),
        (MMCV, OLD_ROADS | {"split": ["train.txt", "extra.txt"]}, 7),
    ],
)
def test_the_images_of_a_folder_or_a_list_are_counted(trainer, dataset, samples):
    answer = check(trainer, dataset)
    assert (answer["samples"], answer["exit"], answer["certain"]) == (samples, 0, True)


def test_imagenets_split_takes_its_list_if_there_is_one():
    write("cat/1.jpg 0\ndog/1.png 1\n", "pets/meta/train.txt")
    assert check(PRETRAIN, IMAGENET | {"classes": None})["samples"] == 2


@pytest.mark.parametrize(
    ("trainer", "dataset", "words"),
    [
        (PRETRAIN, IMAGENET | {"classes": None}, "has 2 sub-folders, but the dataset has 1,000"),
        (PRETRAIN, PETS | {"data_prefix": "train/cat"}, "has no sub-folders"),
        (PRETRAIN, PETS | {"data_prefix": "val"}, "pets/val does not exist"),
        (MMENGINE, ROADS | {"img_suffix": ".tif"}, "no image's name ends in '.tif'"),
        (MMCV, OLD_ROADS | {"split": "val.txt"}, "roads/val.txt does not exist"),
    ],
)
def test_a_faulty_image_set_is_an_error_that_names_the_fault(trainer, dataset, words):
    answer = check(trainer, dataset)
    assert answer["exit"] == 1
    assert words in answer["said"]


def test_a_hidden_folder_is_a_class_too():
    Path("pets/train/.ipynb_checkpoints").mkdir()
    assert "move '.ipynb_checkpoints' away" in check(PRETRAIN, IMAGENET)["said"]


def test_links_are_followed_unless_they_make_a_circle():
    Path("roads/images/more").symlink_to("../more")
    assert check(MMENGINE, ROADS)["samples"] == 5
    Path("roads/more/back").symlink_to("../images")
    answer = check(MMENGINE, ROADS)
    assert (answer["exit"], "leads in a circle" in answer["said"]) == (2, True)


@pytest.mark.parametrize(
    ("trainer", "dataset", "samples"),
    [(PRETRAIN, PETS, 4), (MMENGINE, ROADS, 3), (MMCV, OLD_ROADS, 3)],
    ids=["classifier", "segmentation", "segmentation 0.x"],
)
def test_an_unknown_class_with_stock_keys_is_counted_and_uncertain(trainer, dataset, samples):
    answer = check(trainer, dataset | {"type": "Mine"})
    assert (answer["samples"], answer["certain"]) == (samples, False)
    assert "the class Mine" in answer["said"]
    assert "pass --samples N" in answer["said"]
    assert check(trainer, dataset | {"type": "Mine"}, "--samples", 9)["certain"]


@pytest.mark.parametrize(
    ("trainer", "dataset"),
    [
        (PRETRAIN, PETS | {"type": "Mine", "data_prefix": "val"}),
        (PRETRAIN, PETS | {"type": "Mine", "ann_file": "train.json"}),
        (PRETRAIN, PETS | {"type": "Flowers102", "split": "trainval"}),
        (PRETRAIN, PETS | {"type": "CIFAR10"}),
        (MMENGINE, ROADS | {"type": "Mine", "img_suffix": ".tif"}),
        (MMENGINE, {"type": "CityscapesDataset", "data_prefix": {"img": "roads/images"}}),
    ],
)
def test_a_class_that_may_look_elsewhere_asks_for_the_count(trainer, dataset):
    answer = check(trainer, dataset)
    assert (answer["samples"], answer["exit"], "--samples" in answer["said"]) == (None, 2, True)


@pytest.mark.parametrize(
    ("name", "body", "samples", "is_certain"),
    [
        ("Mine", "METAINFO = dict(classes=('road',))", 3, True),
        ("Mine", "def __init__(s, img_suffix='.png'): init(img_suffix=img_suffix)", 4, True),
        ("Mine", "def __init__(s, **more): init(img_suffix='.png', **more)", 4, True),
        ("ADE20KDataset", "def __init__(s, img_suffix='.png'): pass", 4, True),
        ("Mine", "def __init__(s, **more): init(img_suffix=SUFFIX, **more)", 3, False),
        ("Mine", "def __init__(s, **more): init(ann_file='all.txt', **more)", 3, False),
        ("Mine", "def load_data_list(s): return []", 3, False),
    ],
)
def test_a_checkouts_segmentation_class_is_counted_by_its_own_arguments(
    name, body, samples, is_certain
):
    checkout("mmseg", f"class {name}(BaseSegDataset):\n    {body}\n")
    answer = check(MMENGINE, ROADS | {"type": name})
    assert (answer["samples"], answer["certain"]) == (samples, is_certain)


def test_a_stock_base_that_rewrites_the_paths_keeps_the_count_certain():
    base = "class BaseDataset:\n    def __init__(s, ann_file): ann_file = expanduser(ann_file)\n"
    checkout("mmpretrain", f"{base}class CustomDataset(BaseDataset): pass\n")
    answer = check(PRETRAIN, PETS)
    assert (answer["samples"], answer["certain"]) == (4, True)
