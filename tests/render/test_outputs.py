"""What `-o` may replace, and what it leaves behind."""

import os
import signal
import subprocess
import time
from pathlib import Path

import pytest
from support import cli, command, openpcdet, process, said, write

ADAPT = ("adapt", "config.yaml", "--before", "gpus=8", "--gpus", 1)
RESULTS = "                  epoch,  train/box_loss,  lr/pg0\n  1,  2.5,  0.001\n"


def plot_to(name):
    return cli("plot", write(openpcdet()), "--samples", 100, "-o", name)


@pytest.mark.parametrize(
    ("name", "content"),
    [("run/results.csv", ""), ("run/results.png", "picture"), ("copy.csv", RESULTS)],
)
def test_no_output_replaces_the_record_of_a_run(name, content):
    write("epochs: 1\n", "run/args.yaml")
    result = plot_to(write(content, name))
    assert (result.exit_code, Path(name).read_text()) == (2, content)
    assert "the record of a training run" in said(result.stderr)


def test_no_output_replaces_a_training_image():
    from PIL import Image

    write("train: images\nval: images\nnames: [cone]\npath: .\n", "data.yaml")
    write("0 0.5 0.5 0.2 0.2\n", "labels/a.txt")
    Path("images").mkdir()
    Image.new("RGB", (32, 32)).save("images/a.png")
    result = cli("check", "-o", "images/a.png", "yolo", "train", "data=data.yaml", "optimizer=SGD")
    assert (result.exit_code, "is an input" in result.stderr) == (2, True)
    assert Image.open("images/a.png").size == (32, 32)


def test_no_output_replaces_a_checkpoint_through_a_link():
    Path("lr.csv").symlink_to(write("weights", "last.pt"))
    assert (plot_to("lr.csv").exit_code, Path("last.pt").read_text()) == (2, "weights")


@pytest.mark.parametrize("name", ["run/lr.csv", "results.csv"])
def test_an_earlier_output_is_replaced(name):
    write("epochs: 1\n", "run/args.yaml")
    assert plot_to(write("old", name)).exit_code == 0
    assert Path(name).read_text().startswith("iteration,epoch,lr")


def test_a_signal_leaves_no_draft_of_an_adapted_config_or_its_table():
    write(openpcdet())
    outputs = ("-o", "new.yaml", "-o", "new.csv")
    with subprocess.Popen(command(*ADAPT, "--samples", 2_000_000, *outputs)) as child:
        while child.poll() is None and len(list(Path().glob(".lrviz*"))) < 2:
            time.sleep(0.01)
        child.send_signal(signal.SIGTERM)
    assert (child.returncode, os.listdir()) == (-signal.SIGTERM, ["config.yaml"])


def test_the_files_are_written_and_named_although_the_pipe_closes():
    write(openpcdet())
    reader, writer = os.pipe()
    os.close(reader)
    words = command(*ADAPT, "--samples", 10_000, "-o", "new.yaml", "-o", "-")
    result = subprocess.run(words, stdout=writer, stderr=subprocess.PIPE, timeout=60)
    os.close(writer)
    assert (result.returncode, b"Wrote new.yaml" in result.stderr) == (0, True)
    assert "OPTIMIZATION" in Path("new.yaml").read_text()


@pytest.mark.parametrize(
    "settings", [b"text.usetex: True\n", "# 字体\nfont.size: 30\n".encode("gbk")]
)
@pytest.mark.parametrize("place", ["matplotlibrc", "home/matplotlib/matplotlibrc"])
def test_the_users_matplotlibrc_does_not_change_the_figure(settings, place):
    plot = ("plot", write(openpcdet()), "--samples", 100, "-o")
    process(*plot, "plain.svg")
    write(settings, place)
    result = process(*plot, "styled.svg", env={"XDG_CONFIG_HOME": os.path.abspath("home")})
    assert (result.returncode, result.stderr) == (0, b"")
    assert Path("styled.svg").read_text() == Path("plain.svg").read_text()


def test_the_api_draws_without_latex_and_keeps_the_callers_setting():
    import matplotlib

    import lrviz

    with matplotlib.rc_context({"text.usetex": True}):
        lrviz.save(lrviz.simulate(write(openpcdet()), samples=100), "a.svg")
        assert matplotlib.rcParams["text.usetex"]
    assert ">epoch</text>" in Path("a.svg").read_text()
