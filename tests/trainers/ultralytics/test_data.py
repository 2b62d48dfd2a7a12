"""The data of a `yolo` launch: what --samples leaves checked, and the classes of the data file.

What each release accepts is what its own `check_det_dataset` accepted.
"""

import io
import os
from pathlib import Path

import pytest
from PIL import Image
from support import findings, process, write

import lrviz

TRAIN = "yolo detect train data=yard.yaml optimizer=SGD warmup_epochs=1 epochs=5 batch=4"
AUTO = "yolo detect train data=yard.yaml epochs=5 batch=4 warmup_epochs=0"
NAMES = "names: [a, b]"


def write_data(classes=NAMES, train="images", val="images"):
    write(f"path: {Path('yard').absolute()}\ntrain: {train}\nval: {val}\n{classes}\n", "yard.yaml")


@pytest.fixture(autouse=True)
def eight_images(own_folder, monkeypatch):
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    monkeypatch.setenv("YOLO_CONFIG_DIR", "settings")
    picture = io.BytesIO()
    Image.new("L", (32, 32)).save(picture, "JPEG")
    for number in range(8):
        write(picture.getvalue(), f"yard/images/{number}.jpg")
        write("0 0.5 0.5 0.2 0.2\n1 0.3 0.3 0.1 0.1\n", f"yard/labels/{number}.txt")
    write_data()


def check(command=TRAIN, version="8.4.190", **options):
    return lrviz.check(command, trainer_version=version, torch="2.5", **options)


def data_findings(result):
    return [finding for finding in result.findings if finding.rule == "unusable-data"]


def severities(result):
    return [finding.severity for finding in data_findings(result)]


def test_samples_replaces_the_count_of_sound_data():
    result = check(samples=400)
    assert (result.simulation.iterations, result.findings) == (500, [])


@pytest.mark.parametrize(
    ("command", "splits"),
    [
        (f"{TRAIN} data=yrad.yaml", {}),
        (TRAIN, {"train": "gone"}),
        (TRAIN, {"val": "gone"}),
        (TRAIN, {"train": "list.txt"}),
        ("yolo classify train data=sets/pets optimizer=SGD epochs=5 batch=4", {}),
    ],
)
def test_absent_data_is_a_warning_only_with_samples(command, splits):
    write("./elsewhere/1.jpg\n./elsewhere/2.jpg\n", "yard/list.txt")
    write_data(**splits)
    result = check(command, samples=400)
    assert (result.status(), result.simulation.iterations) == (0, 500)
    assert severities(result) == ["warning"]
    assert severities(check(command)) == ["error"]


@pytest.mark.parametrize(
    "changes",
    [
        {"classes": "names: [a"},
        {"classes": "nc: 0"},
        {"classes": "nc: 0", "train": "gone"},
        {"train": "labels"},
        {"val": ""},
    ],
)
def test_faulty_data_stays_an_error_with_samples(changes):
    write_data(**changes)
    result = check(samples=400)
    assert (result.status(), result.simulation.iterations) == (1, 500)
    assert severities(result) == ["error"]


@pytest.mark.parametrize(
    "more", ["", "data=coco128.yaml", "data=lvis.yaml", "model=yolo11n-cls.pt data=cifar10"]
)
def test_data_that_the_trainer_downloads_is_no_fault(more):
    write_data(f"{NAMES}\ndownload: bash fetch.sh", train="gone", val="gone")
    result = check(f"{TRAIN} {more}", samples=400)
    assert (result.status(strict=True), result.simulation.iterations) == (0, 500)


def test_nothing_is_downloaded_while_the_validation_images_are_there():
    write_data(f"{NAMES}\ndownload: bash fetch.sh", train="gone")
    assert severities(check()) == ["error"]


@pytest.mark.parametrize(("data", "status"), [("yard.yaml", 0), ("yrad.yaml", 1)])
def test_run_starts_the_trainer_only_if_the_data_is_here(data, status):
    write("#!/bin/sh\ntouch started\n", "bin/yolo")
    os.chmod("bin/yolo", 0o755)
    words = ["bin/yolo", *TRAIN.split()[1:], f"data={data}"]
    ran = process("check", "--run", "--samples", 400, "--torch", "2.5", *words)
    assert (ran.returncode, Path("started").exists()) == (status, status == 0)
    assert (b"error[unusable-data]" in ran.stdout) == (status == 1)


@pytest.mark.parametrize(
    ("classes", "version"),
    [
        ("nc: 2", "8.1.47"),
        ("nc: '2'", "8.4.85"),
        ("nc: 2.0", "8.4.85"),
        (f"{NAMES}\nnc: 2.0", "8.1.47"),
        (f"{NAMES}\nnc: '2.0'", "8.4.85"),
        ("names:\nnc: 2", "8.4.114"),
        ("names: {1: b, 0: a}", "8.1.47"),
        ("names: {'0': a, '1': b}", "8.4.190"),
        ("names: {00: a, 01: b}", "8.4.190"),
    ],
)
def test_two_classes_are_counted_in_every_accepted_spelling(classes, version):
    write_data(classes)
    result = check(AUTO, version)
    assert (result.status(strict=True), result.samples) == (0, 8)
    assert result.simulation.lr[0] == 0.001667  # 0.01 / (4 + 2)


@pytest.mark.parametrize("samples", [None, 400])
@pytest.mark.parametrize(
    ("classes", "version", "place", "says"),
    [
        ("nc: '2'", "8.4.84", "nc: '2'", "is a text"),
        (f"{NAMES}\nnc: '2'", "8.4.84", "nc: '2'", "is a text"),
        ("nc: 2.0", "8.4.84", "nc: 2.0", "is a decimal number"),
        ("nc: 2.5", "8.4.190", "nc: 2.5", "not a whole number"),
        ("nc: two", "8.4.190", "nc: two", "not a whole number"),
        ("nc: 0", "8.4.190", "nc: 0", "nc is 0"),
        ("nc: -1", "8.4.190", "nc: -1", "nc is -1"),
        (f"{NAMES}\nnc: null", "8.4.190", "nc: null", "has no value"),
        (f"{NAMES}\nnc: '3'", "8.4.190", "nc: '3'", "lists 2 names"),
        ("names: null\nnc: 2", "8.4.113", "names: null", "has no value"),
        ("names: null", "8.4.190", "names: null", "has no value"),
        ("names: []\nnc: 2", "8.4.190", "names: []", "lists no class"),
        ("names: 2", "8.4.190", "names: 2", "not a list"),
        ("names: cone", "8.4.136", "names: cone", "not a list"),
        ("names: a, b\nnc: 2", "8.4.135", "names: a, b", "not a list"),
        ("names: {1: a, 2: b}", "8.4.190", "1: a", "numbered from 1"),
        ("names: {0: a, 2: b}", "8.4.190", "2: b", "no class 1"),
        ("names: {a: 0, b: 1}", "8.4.190", "a: 0", "not a class number"),
        ("", "8.4.190", "", "neither names nor nc"),
    ],
)
def test_a_refused_key_is_reported_once_at_its_place(classes, version, place, says, samples):
    write_data(classes)
    (crash,) = (finding for finding in check(AUTO, version, samples=samples).findings)
    assert (crash.crash, crash.span.text) == (True, place)
    assert says in crash.message


def test_a_text_for_names_once_counted_its_characters():
    write_data("names: cone")
    result = check(AUTO, "8.4.135")
    (crash,) = data_findings(result)
    assert crash.message.endswith("crashes in validation")
    assert result.simulation.lr[0] == 0.00125  # 0.01 / (4 + 4)
    assert check(f"{AUTO} single_cls", "8.3.253").status() == 0


def test_a_quoted_count_is_a_warning_if_the_release_is_unknown():
    write_data("nc: '2'")
    (warning,) = data_findings(check(version=None))
    assert (warning.severity, warning.help) == ("warning", "write nc: 2")
    assert "older than 8.4.85" in warning.message


def test_too_few_classes_are_not_blamed_on_the_images():
    write_data("nc: 1")
    (crash,) = data_findings(check())
    assert crash.span.text == "nc: 1"
    assert "corrupt" not in crash.message


def test_plot_and_audit_read_the_classes_as_check_does():
    write_data("nc: '2'")
    config = write("data: yard.yaml\nimgsz: 640\nepochs: 5\nwarmup_epochs: 0\n", "train.yaml")
    assert lrviz.simulate(config, samples=400, trainer_version="8.4.85").lr[0] == 0.001667
    with pytest.raises(lrviz.LrvizError, match="nc is a text"):
        lrviz.simulate(config, samples=400, trainer_version="8.4.84")
    (crash,) = findings(config, "--samples", 400, "--trainer-version", "8.4.84")
    assert (crash["rule"], crash["line"], crash["crash"]) == ("unusable-data", 4, True)


@pytest.mark.parametrize(("version", "recorded"), [("8.3.78", 0.001667), ("8.3.79", 0.002)])
def test_auto_counts_one_class_once_single_cls_replaces_the_names(version, recorded):
    assert check(f"{AUTO} single_cls", version).simulation.lr[0] == recorded
