"""Pickles are read without running them, whatever state they are in."""

import os
import pickle
import struct
from collections import OrderedDict
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from lrviz import limits
from lrviz.errors import LrvizError, MalformedError
from lrviz.workspace.pickles import (
    concatenate,
    loads_weights_only,
    read_checkpoint,
    read_pickle,
    read_pickles,
)

CHECKPOINTS = Path(__file__).parents[1] / "data" / "checkpoints"


def write_file(folder, data, name="file.pkl"):
    (folder / name).write_bytes(data)
    return folder / name


@pytest.mark.parametrize("protocol", range(6))
def test_arrays_scalars_and_mappings_read_as_numpy_wrote_them(tmp_path, protocol):
    frame = OrderedDict(
        names=np.array(["car", "pedestrian", "行人"]),
        none=np.array([], dtype="<U1"),
        objects=np.array(["a", None], dtype=object),
        boxes=np.arange(6, dtype=">f4").reshape(2, 3),
        rate=np.float64(0.003),
        flag=np.bool_(True),
    )
    path = write_file(tmp_path, pickle.dumps([frame], protocol))

    def digest(frames):
        (got,) = frames
        arrays = [got[name].flat() for name in ("names", "none", "objects", "boxes")]
        assert got["names"].distinct() == set(arrays[0])
        return arrays, got["boxes"].shape, got["rate"], got["flag"]

    arrays = [["car", "pedestrian", "行人"], [], ["a", None], [0, 1, 2, 3, 4, 5]]
    assert read_pickle(path, digest) == (arrays, (2, 3), 0.003, True)


def test_nothing_that_a_file_names_is_called_or_imported(tmp_path, monkeypatch):
    made = tmp_path / "made"
    (tmp_path / "named_module.py").write_text(f"open({str(made)!r}, 'w')\nthing = dict")
    monkeypatch.syspath_prepend(tmp_path)

    class Maker:
        def __reduce__(self):
            return os.mkdir, (str(made),)

    calls = write_file(tmp_path, pickle.dumps([Maker()]), "calls.pkl")
    imports = write_file(tmp_path, b"(cnamed_module\nthing\n)Rl.", "imports.pkl")
    names = read_pickles([calls, imports], lambda items: items[0].name)
    assert list(names) == [f"{os.mkdir.__module__}.mkdir", "named_module.thing"]
    assert not made.exists()


def test_arrays_of_several_types_are_concatenated(tmp_path):
    arrays = [np.float32([1, 2]), np.float32([]), np.float32([[3]]), np.int64([4]), np.float32([5])]
    assert read_pickle(write_file(tmp_path, pickle.dumps(arrays)), concatenate) == [1, 2, 3, 4, 5]


@pytest.fixture
def seven_files(tmp_path, monkeypatch):
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: {0, 1, 2}, raising=False)
    return [write_file(tmp_path, pickle.dumps([0] * at), f"{at}.pkl") for at in range(7)]


def test_files_are_shared_among_the_cores_and_keep_their_order(seven_files):
    answers = list(read_pickles(seven_files, lambda items: (len(items), os.getpid())))
    assert [length for length, _ in answers] == list(range(7))
    children = {child for _, child in answers}
    assert len(children) == 3
    for child in children:
        with pytest.raises(ChildProcessError):
            os.waitpid(child, os.WNOHANG)


def test_the_first_of_several_damaged_files_is_named(seven_files):
    seven_files[2].write_bytes(b"")
    seven_files[3].write_bytes(b"")
    with pytest.raises(MalformedError, match=r"2\.pkl is damaged"):
        list(read_pickles(seven_files, len))


def test_large_files_are_read_one_at_a_time(seven_files):
    os.truncate(seven_files[0], 100_000_000)  # the padding is never read
    assert len(set(read_pickles(seven_files, lambda _: os.getpid()))) == 1


def test_zip_and_legacy_checkpoints_are_both_read():
    legacy, zipped = (read_checkpoint(CHECKPOINTS / name) for name in ("legacy.pth", "zip.pth"))
    assert (legacy.contents["epoch"], legacy.contents["it"]) == (3, 48)
    # 3e-4 + 2.7e-3 × (1 - cos(π × 47/64)) / 2
    assert legacy.contents["optimizer_state"]["param_groups"][0]["lr"] == pytest.approx(
        2.5566046e-3
    )
    assert "numpy._core.multiarray.scalar" in legacy.beyond_weights
    assert not [name for name in legacy.beyond_weights if name.startswith(("torch", "coll"))]
    assert (zipped.contents["meta"]["epoch"], zipped.contents["meta"]["iter"]) == (3, 42)


def test_a_legacy_checkpoint_needs_torchs_magic_number(tmp_path):
    def checkpoint(magic):
        parts = (magic, 1001, {}, {"epoch": 3}, [])
        return write_file(tmp_path, b"".join(pickle.dumps(part, 2) for part in parts))

    magic = 0x1950A86A20F9469CFC6C  # torch.serialization.MAGIC_NUMBER
    assert read_checkpoint(checkpoint(magic)).contents == {"epoch": 3}
    with pytest.raises(MalformedError, match="damaged"):
        read_checkpoint(checkpoint(magic + 1))


@pytest.mark.parametrize("name", ["legacy.pth", "zip.pth"])
@pytest.mark.parametrize("kept", [0, 3, 700, -30, -1])
def test_a_half_written_checkpoint_is_damaged(tmp_path, name, kept):
    path = write_file(tmp_path, (CHECKPOINTS / name).read_bytes()[:kept])
    with pytest.raises(MalformedError, match="partly written"):
        read_checkpoint(path)


@pytest.mark.parametrize(
    "data",
    [
        b"\x80\x02Nr" + struct.pack("<I", 2**31) + b".",  # a memo of 32 GB
        b"\x80\x05\x96" + struct.pack("<Q", 2**40) + b".",
        b"version https://git-lfs.github.com/spec/v1\n",
    ],
)
def test_a_few_bytes_cannot_take_the_memory(tmp_path, data):
    with pytest.raises(MalformedError):
        read_pickle(write_file(tmp_path, data), len)


@pytest.mark.parametrize("key", [b")" + b"\x85" * 3_000_000, b")" + b"2\x86" * 80])
def test_a_key_that_overflows_the_stack_or_hashes_for_ever_is_stopped(tmp_path, monkeypatch, key):
    monkeypatch.setattr(limits, "PICKLE_SECONDS", 2)
    with pytest.raises(LrvizError, match="limits"):
        read_pickle(write_file(tmp_path, b"\x80\x02}" + key + b"Ns."), len)


def test_a_sound_file_over_the_limit_is_not_called_the_trainers_trouble(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "PICKLE_MEMORY", 20_000_000)
    path = write_file(tmp_path, b"\x80\x02(" + b"}" * 5_000_000 + b"l.")
    with pytest.raises(LrvizError, match="limit") as raised:
        read_pickle(path, len)
    assert not raised.value.stops_trainer


def test_unexpected_contents_and_other_kinds_of_file_give_an_error(tmp_path):
    with pytest.raises(LrvizError, match="does not hold"):
        read_pickle(write_file(tmp_path, pickle.dumps(3)), len)
    os.mkfifo(tmp_path / "pipe")
    with pytest.raises(MalformedError, match="not a file"):
        read_pickle(tmp_path / "pipe", len)
    with pytest.raises(MalformedError, match="No such file"):
        read_checkpoint(tmp_path / "absent")


@settings(derandomize=True, max_examples=60, deadline=None)
@given(st.sampled_from(["legacy.pth", "zip.pth"]), st.integers(0, 3000), st.binary(max_size=8))
def test_any_damage_gives_contents_or_a_message(tmp_path_factory, name, at, noise):
    data = (CHECKPOINTS / name).read_bytes()
    path = write_file(tmp_path_factory.mktemp("d"), data[:at] + noise + data[at + 4 :])
    try:
        assert isinstance(read_checkpoint(path).contents, dict)
    except LrvizError as error:
        assert str(path) in error.message


def test_weights_only_is_the_default_from_torch_2_6():
    versions = ["2.5.1+cu121", "2.6.0", "2.13.0", None]
    assert [loads_weights_only(version, {}) for version in versions] == [False, True, True, None]
    assert loads_weights_only(None, {"TORCH_FORCE_NO_WEIGHTS_ONLY_LOAD": "1"}) is False
