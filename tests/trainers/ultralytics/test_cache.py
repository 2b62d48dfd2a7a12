"""The trainer's labels.cache. The layout and the hashes are those of its data/dataset.py."""

import hashlib
import io
import os
import pickle
import zipfile
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from support import write

import lrviz

TRAIN = "yolo detect train data=yard.yaml optimizer=SGD warmup_epochs=1 epochs=5 batch=1"
CACHE = Path("yard/labels.cache")
SETTINGS = "(False, 2, None, False)"
ROWS = "0 0.5 0.5 0.2 0.2\n1 0.3 0.3 0.1 0.1\n"


@pytest.fixture(autouse=True)
def eight_images(own_folder, monkeypatch):
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    monkeypatch.setenv("YOLO_CONFIG_DIR", "settings")
    picture = io.BytesIO()
    Image.new("L", (32, 32)).save(picture, "JPEG")
    for number in range(8):
        write(picture.getvalue(), f"yard/images/{number}.jpg")
        write(ROWS, f"yard/labels/{number}.txt")
    root = Path("yard").resolve()
    write(f"path: {root}\ntrain: images\nval: images\nnames: [a, b]\n", "yard.yaml")


def list_files(folder, suffix):
    return [os.path.realpath(f"yard/{folder}/{number}.{suffix}") for number in range(8)]


def hash_sizes(*settings):
    files = list_files("labels", "txt") + list_files("images", "jpg")
    text = str(sum(map(os.path.getsize, files))) + "".join([*files, *settings])
    return hashlib.sha256(text.encode()).hexdigest()


def hash_times():
    files = list_files("labels", "txt") + list_files("images", "jpg")
    stamps = [f"{file}\0{os.stat(file).st_size}:{os.stat(file).st_mtime_ns}\0" for file in files]
    return hashlib.sha256(f"{''.join(stamps)}{SETTINGS}\0\0".encode()).hexdigest()


def write_cache(version, files_hash, kept=6, classes=(0, 1), **more):
    """By default it keeps fewer images than a scan, so the count shows which was used."""
    column = np.array(classes, dtype=np.float32).reshape(-1, 1)
    images = list_files("images", "jpg")[:kept]
    labels = [{"im_file": image, "cls": column, "segments": []} for image in images]
    with CACHE.open("wb") as file:
        np.save(file, {"labels": labels, "hash": files_hash, "version": version, **more})


def check(release="8.4.190", command=TRAIN):
    return lrviz.check(command, trainer_version=release, torch="2.5")


def count_images(*arguments):
    return check(*arguments).simulation.iterations // 5


def list_messages(*arguments):
    return [finding.message for finding in check(*arguments).findings]


def list_severities(release):
    """List those of the findings about the cache."""
    return [each.severity for each in check(release).findings if "labels.cache" in each.message]


@pytest.mark.parametrize(
    ("version", "make_hash", "trusting", "scanning"),
    [
        ("1.0.3", hash_sizes, "8.4.104", "8.4.105"),
        ("1.0.4", hash_sizes, "8.4.154", "8.4.155"),
        ("1.0.4", lambda: hash_sizes(SETTINGS), "8.4.159", "8.4.160"),
        ("1.0.4", hash_times, "8.4.163", "8.4.164"),
        ("1.0.12", hash_times, "8.4.183", "8.4.182"),
    ],
)
def test_a_cache_counts_only_for_its_releases(version, make_hash, trusting, scanning):
    write_cache(version, make_hash())
    assert (count_images(trusting), count_images(scanning)) == (6, 8)


def test_a_label_with_a_new_time_is_scanned():
    write_cache("1.0.12", hash_times())
    os.utime("yard/labels/3.txt", (1, 1))
    assert count_images() == 8


def test_a_changed_label_is_seen_by_the_next_call():
    write_cache("1.0.12", hash_times(), kept=8)
    assert count_images() == 8
    write(ROWS.replace("1 0.3", "7 0.3"), "yard/labels/3.txt")
    os.utime("yard/labels/3.txt", (1, 1))  # the clock may not have ticked
    assert count_images() == 7
    assert any("does not list (3.jpg)" in message for message in list_messages())


def test_an_older_release_sees_a_changed_label_only_by_its_size():
    write_cache("1.0.3", hash_sizes(), kept=8)
    write(ROWS.replace("1 0.3", "7 0.3"), "yard/labels/3.txt")
    assert count_images("8.3.200") == 8
    write(ROWS.replace("1 0.3", "17 0.3"), "yard/labels/3.txt")
    assert count_images("8.3.200") == 7


def test_other_settings_are_scanned():
    write_cache("1.0.12", hash_times())
    assert count_images("8.4.190", f"{TRAIN} single_cls=True") == 8


def test_a_cache_gives_the_findings_of_a_scan():
    write("5 0.5 0.5 0.2 0.2\n", "yard/labels/6.txt")
    write("no image", "yard/images/7.jpg")
    scanned = list_messages()
    assert any("leaves out 2 images" in message for message in scanned)
    assert not CACHE.exists()
    write_cache("1.0.12", hash_times())
    assert list_messages() == scanned


def test_sound_images_that_a_cache_leaves_out_are_reported():
    write_cache("1.0.3", hash_sizes())
    messages = list_messages("8.3.200")
    assert any("2 with a fault that only the trainer's cache records" in each for each in messages)


def test_an_outdated_cache_with_a_class_beyond_the_names_is_an_error():
    write_cache("1.0.3", hash_sizes(), kept=8, classes=(0, 4))
    assert check("8.3.200").status() == 1
    assert any("has the class 4" in message for message in list_messages("8.3.200"))


@pytest.mark.parametrize("size", [0, 9, 300])
def test_a_damaged_cache_is_scanned(size):
    write_cache("1.0.12", hash_times())
    os.truncate(CACHE, size)
    assert count_images() == 8
    assert list_severities("8.4.172") == []
    assert list_severities("8.4.171") == ["error"]
    assert list_severities(None) == ["warning"]


def test_a_damaged_cache_of_the_validation_images_is_reported():
    write(Path("yard/images/0.jpg").read_bytes(), "other/images/0.jpg")
    write("", "other/labels.cache")
    data = Path("yard.yaml").read_text().replace("val: images", "val: ../other/images")
    write(data, "yard.yaml")
    assert list_severities("8.3.200") == ["error"]


def save_with_numpy(contents):
    with CACHE.open("wb") as file:
        np.save(file, contents)


@pytest.mark.parametrize(
    ("write_foreign", "severities"),
    [
        (lambda: save_with_numpy({"version": 0.6, "hash": "", "0.jpg": []}), []),  # YOLOv5's
        (lambda: CACHE.write_bytes(pickle.dumps({})), []),
        (lambda: zipfile.ZipFile(CACHE, "w").close(), []),
        (lambda: save_with_numpy({"hash": ""}), ["error"]),
        (lambda: save_with_numpy(np.zeros(3)), ["error"]),
        (lambda: CACHE.write_text("version 1\n"), ["error"]),
        (CACHE.mkdir, ["error"]),
    ],
)
def test_an_older_release_crashes_on_only_some_foreign_caches(write_foreign, severities):
    write_foreign()
    assert count_images("8.3.200") == 8
    assert list_severities("8.3.200") == severities


def test_hidden_files_are_left_out_and_linked_folders_are_entered():
    picture = Path("yard/images/0.jpg").read_bytes()
    for name in ("yard/images/.0.jpg", "yard/images/.old/0.jpg", "more/deep/0.jpg"):
        write(picture, name)
    os.symlink("../../more", "yard/images/more")
    assert count_images() == 9


def test_no_code_in_a_cache_runs():
    class MakesFolder:
        def __reduce__(self):
            return os.mkdir, ("made",)

    write_cache("1.0.12", hash_times(), msgs=MakesFolder())
    assert count_images() == 6
    assert not os.path.exists("made")
