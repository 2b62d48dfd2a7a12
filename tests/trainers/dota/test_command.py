"""`lrviz check` on DOTA's scripts, labels, cache and checkpoints."""

import json
import os
import pickle
import struct

import numpy as np
import pytest
from support import cli, dota, said, write

from lrviz import checker
from lrviz.trainers.common import Options

CONFIG = "experiments/rcnn/cfgs/a.yaml"
SCRIPT = "experiments/rcnn/rcnn_end2end_train_test.py"
BOX = "2 2 20 2 20 20 2 20 ship"
LABELS = {
    "easy": f"{BOX} 1\n{BOX} 0\n",
    "empty": "",
    "hard": f"{BOX} 1\n",
    "cut": f"{BOX} 2\n",
    "over-the-edge": "25 2 60 2 60 20 25 20 ship 0\n",
}
FORK = """
class Aerial(IMDB):
    self.classes = ['__background__', 'ship']
    if self.image_set == 'train':
        filename = os.path.join(self.data_path, 'labelTxt', index + '.txt')
        # objs = [obj for obj in objs if obj[9] != '1']
        objs = [obj for obj in objs if obj[9] == '0']
        cls = class_to_index[obj[8].lower().strip()]
"""


@pytest.fixture(autouse=True)
def workspace(monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "3,5")
    write("import train_end2end\nimport test\n", SCRIPT)
    write("".join(f"{name}\n" for name in LABELS), "data/split/train.txt")
    for name, text in LABELS.items():
        write(text, f"data/split/labelTxt/{name}.txt")
        write(b"\x89PNG" + bytes(12) + struct.pack(">II", 32, 32), f"data/split/images/{name}.png")


def check(*flags, dataset="DOTA", image_set="train", **keys):
    top = f"dataset: {{dataset: {dataset}, image_set: {image_set}, dataset_path: data/split}}\n"
    settled = {"warmup": None, "warmup_lr": None, "warmup_step": None, "model_prefix": "net"}
    write(dota(top=f"output_path: out\n{top}", **settled | keys), CONFIG)
    result = cli("check", "--format", "json", "python", SCRIPT, "--cfg", CONFIG, *flags)
    answer = json.loads(result.stdout)
    text = " ".join(f"{f['message']} {f['help']}" for f in answer["findings"])
    return answer | {"exit": result.exit_code, "said": text}


def fork():
    write("config.symbol = 0\n", "rcnn/config/config.py")
    write(FORK, "lib/dataset/DOTA.py")


@pytest.mark.parametrize(("dataset", "samples"), [("DOTA", 3), ("DOTA_oriented_v2", 1)])
def test_images_without_a_usable_box_are_left_out(dataset, samples):
    answer = check(dataset=dataset, FLIP="true")
    assert (answer["exit"], answer["samples"], answer["iterations"]) == (0, samples, samples * 120)


def test_a_forks_class_is_read():
    assert check(dataset="Aerial")["exit"] == 2
    fork()
    assert check(dataset="Aerial")["samples"] == 2
    write("2 2 20 2 20 20 2 20 Car 0\n", "data/split/labelTxt/cut.txt")
    answer = check(dataset="Aerial")
    assert (answer["exit"], "unknown class 'Car'" in answer["said"]) == (1, True)


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        ("labelTxt/easy.txt", f"gsd:0.1\n{BOX} 0\n", "line 1 of data/split/labelTxt/easy.txt"),
        ("labelTxt/easy.txt", f"{BOX}\n", "not eight numbers, a class and a difficulty"),
        ("train.txt", "easy\nlost\n", "images/lost.png"),
        ("train.txt", "easy\n\n", "empty line"),
        ("train.txt", "empty\nhard\n", "no image of data/split has a usable box"),
    ],
)
def test_data_that_the_loader_dies_on_stops_the_launch(name, text, cause):
    write(text, f"data/split/{name}")
    answer = check()
    assert (answer["exit"], cause in answer["said"]) == (1, True)


def cache(*names):
    roidb = [{"image": f"images/{name}.png", "max_overlaps": np.ones(1)} for name in names]
    return write(pickle.dumps(roidb, 2), "data/cache/DOTA_train_gt_roidb.pkl")


def test_the_cache_replaces_the_labels():
    path = cache(*LABELS)
    assert (check()["samples"], check()["findings"]) == (5, [])
    os.utime(path, (0, 0))
    assert "is older than data/split/labelTxt/easy.txt" in check()["said"]
    cache(*"abcde")
    assert "has other images than train.txt lists" in check()["said"]
    cache("easy", "cut")
    assert (check()["samples"], check()["exit"], check(FLIP="true")["exit"]) == (2, 0, 1)


def test_a_resume_needs_its_checkpoint_and_warns_before_it_overwrites_one():
    resume = {"RESUME": "true", "begin_epoch": 7}
    write("weights", "out/a/train/net-0005.params")
    assert "write begin_epoch: 5" in check(**resume)["said"]
    assert "starts from scratch and overwrites out/a/train/net-0005.params" in check()["said"]
    write("weights", "out/a/train/net-0007.params")
    assert "net-0007.states is missing" in check(**resume)["said"]
    write("momentum", "out/a/train/net-0007.states")
    answer = check(**resume)
    assert (answer["exit"], answer["resumes_from"]) == (0, "out/a/train/net-0007.params")
    assert (answer["iterations"], answer["findings"]) == (3 * 53, [])
    write("weights", "out/a/train/net-0008.params")
    assert "will overwrite the newer net-0008.params" in check(**resume)["said"]


def test_flags_and_keys_that_the_script_cannot_take_are_reported():
    assert check("--frequent", "5")["exit"] == 1
    assert "write gpus: '0,1'" in check(gpus="'3,5'")["said"]
    assert "write gpus: '0'" in check(gpus="'3'")["said"]
    assert "END2END is off" in check(END2END="false")["said"]
    fork()
    assert "no script of this checkout takes --lr" in check("--lr=0.1", dataset="Aerial")["said"]


def test_a_fresh_start_needs_the_backbone():
    fork()
    network = "'0'\nnetwork: {pretrained: model/resnet, pretrained_epoch: 0}"
    assert "model/resnet-0000.params is missing" in check(dataset="Aerial", gpus=network)["said"]
    write("weights", "model/resnet-0000.params")
    assert check(dataset="Aerial", gpus=network)["exit"] == 0


def test_a_finished_run_is_told_all_that_it_needs_to_go_on():
    for name in ("0003.params", "0007.params", "0007.states"):
        write("saved", f"out/a/train/net-{name}")
    steps = {"lr_step": "'5'", "end_epoch": 7}
    assert "an end_epoch above 7 and a further milestone" in check(**steps)["said"]
    answer = check(lr_step="'5,9'", begin_epoch=7, end_epoch=10, RESUME="true")
    assert (answer["exit"], answer["findings"]) == (0, [])
    assert "overwrite" not in check(lr_step="'5,9'", begin_epoch=7, end_epoch=10)["said"]
    for name in ("0000.params", "0000.states"):
        write("saved", f"out/a/train/net-{name}")
    assert "will overwrite the newer net-0007.params" in check(**steps, RESUME="true")["said"]
    assert "from the weights of" in said(cli("check", "python", SCRIPT, "--cfg", CONFIG).output)


def test_a_launch_without_a_gpu_or_with_a_stray_word_stops(monkeypatch):
    write("config.symbol = 0\n", "rcnn/config/config.py")
    assert "without a flag before it" in check("8")["said"]
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "-1")
    assert "names no GPU" in check()["said"]


def data_severities(**keys):
    """Give the severities of the data's findings under --samples 50: without --run, and with it."""
    check(**keys)  # writes the config
    severities = []
    for runs_here in (False, True):
        request = checker.Request(Options(samples=50), runs_here=runs_here)
        checked = checker.check(["python", SCRIPT, "--cfg", CONFIG], request)
        assert checked.simulation.iterations == 50 * 60
        severities += [f.severity for f in checked.findings if f.rule.endswith("-data")]
    return severities


@pytest.mark.parametrize("name", ["train.txt", "images/easy.png", "labelTxt/easy.txt"])
def test_an_absent_file_under_samples_stops_only_a_launch_on_this_machine(name):
    assert data_severities() == []
    os.remove(f"data/split/{name}")
    assert data_severities() == ["warning", "error"]


@pytest.mark.parametrize(
    ("name", "text"), [("labelTxt/easy.txt", f"gsd:0.1\n{BOX} 0\n"), ("train.txt", "easy\n\n")]
)
def test_a_faulty_file_is_an_error_under_samples(name, text):
    write(text, f"data/split/{name}")
    assert data_severities() == ["error", "error"]


def test_samples_gets_past_a_header_that_a_fork_may_skip():
    write(f"gsd:0.1\n{BOX} 0\n", "data/split/labelTxt/easy.txt")
    fork()
    assert data_severities(dataset="Aerial") == ["error", "error"]
    write(f"{FORK}        objs = f.readlines()[1:]\n", "lib/dataset/DOTA.py")
    assert data_severities(dataset="Aerial") == ["warning", "warning"]


def test_a_class_that_picks_its_labels_in_its_own_way_makes_the_count_uncertain():
    fork()
    assert check(dataset="Aerial")["certain"]
    write(f"{FORK}        print 'kept', len(objs)\n", "lib/dataset/DOTA.py")
    assert check(dataset="Aerial")["certain"]
    write(f"{FORK}        objs = objs[:1]\n", "lib/dataset/DOTA.py")
    assert "lib/dataset/DOTA.py:9: Aerial may keep other images" in check(dataset="Aerial")["said"]


def test_weights_without_their_states_are_kept():
    resume = {"RESUME": "true", "begin_epoch": 7}
    write("weights", "out/a/train/net-0007.params")
    loading = "mod._preload_opt_states = prefix + '.states'\n"
    write(f"{loading}mod.fit(data)\n", "experiments/rcnn/train_end2end.py")
    answer = check(**resume)
    assert answer["exit"] == 1
    assert "delete the `if` that sets mod._preload_opt_states" in answer["said"]
    write("mod.fit(data)\n", "experiments/rcnn/train_end2end.py")
    assert check(**resume)["exit"] == 0
