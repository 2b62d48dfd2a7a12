"""Launchers, flags and installed versions."""

import shlex
import subprocess

import pytest

from lrviz.errors import LrvizError
from lrviz.workspace.command import list_flag_values, with_flag, without_flag
from lrviz.workspace.flags import flag, read_flags
from lrviz.workspace.installed import find_installed_version
from lrviz.workspace.launchers import read_commands


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def command(line, **environment):
    (launch,) = read_commands(shlex.split(line), environment)
    return launch


@pytest.mark.parametrize(
    ("line", "started", "processes", "passes_rank"),
    [
        ("python3.8 -u -W ignore train.py --a 1", "train.py --a 1", 1, False),
        ("timeout -s INT 12h stdbuf -oL yolo train", "yolo train", 1, False),
        ("A=1 nohup env B=2 yolo train", "yolo train", 1, False),
        ("torchrun --standalone --nproc-per-node 4 t.py -m", "t.py -m", 4, False),
        ("CUDA_VISIBLE_DEVICES=0,2,5 torchrun --nproc_per_node=gpu t.py", "t.py", 3, False),
        ("python -m torch.distributed.launch --nnodes 2 --nproc_per_node=8 t.py", "t.py", 16, True),
        ("python -um torch.distributed.launch --use_env --nproc 2 t.py", "t.py", 2, False),
        ("python -m torch.distributed.run --nnodes 1:4 t.py", "t.py", None, False),
        ("srun -p gpu -n8 --exclusive --gres gpu:8 python t.py", "t.py", 8, False),
        ("srun -N 2 --ntasks-per-node=4 python t.py", "t.py", 8, False),
        ("srun -G 4 --ntasks-per-gpu 1 python t.py", "t.py", 4, False),
        ("SLURM_NTASKS=6 srun python t.py", "t.py", 6, False),
        ("srun -N2 torchrun --nnodes 2 --nproc_per_node 4 t.py", "t.py", 8, False),
        ("sh scripts/dist_train.sh 4 --a 1", "train.py --launcher pytorch --a 1", 4, True),
        ("scripts/torch_train.sh 2", "train.py --launcher pytorch", 2, False),
        ("bash scripts/slurm_train.sh p j 16 --a", "train.py --launcher slurm --a", 16, False),
        ("bash scripts/slurm_train_v2.sh p j 2", "train.py --launcher pytorch", 8, True),
        ("NNODES=2 tools/dist_train.sh c.py 4", "tools/train.py c.py --launcher pytorch", 8, True),
        (
            "GPUS=4 tools/slurm_train.sh p j c.py w",
            "tools/train.py c.py --work-dir=w --launcher=slurm",
            4,
            False,
        ),
    ],
)
def test_a_launcher_is_taken_off_and_gives_the_number_of_processes(
    line, started, processes, passes_rank
):
    launch = command(line)
    assert [launch.program, *launch.arguments] == started.split()
    assert (launch.processes, launch.passes_local_rank) == (processes, passes_rank)


@pytest.mark.parametrize("line", ["qsub job", "docker run x python t.py", "env -i python t.py"])
def test_other_launchers_are_refused_with_advice(line):
    with pytest.raises(LrvizError, match="lrviz check --run` inside"):
        command(line)


EDITED = """#!/usr/bin/env bash
set -x
CONFIG=$1  # the file
GPUS=${2:-2}
export CUDA_VISIBLE_DEVICES="4,5"
PY_ARGS=${@:3}
PYTHONPATH="$(dirname $0)/..":$PYTHONPATH \\
torchrun --nproc_per_node=$GPUS $(dirname "$0")/train.py "$CONFIG" \\
    --tag 'a $b' ${PY_ARGS} "${@:4}" 2>&1 | cat
"""


def test_an_edited_stock_script_is_expanded_as_bash_does(tmp_path):
    (tmp_path / "dist_train.sh").write_text(EDITED)
    launch = command("bash ./dist_train.sh 'my cfg.py' 3 '--x 1' 'y z'")
    recorder = 'torchrun() { printf "%s\\n" "$@"; }; export -f torchrun; "$@"'
    real = subprocess.run(["bash", "-c", recorder, "-", *launch.words], capture_output=True)
    lines = [line for line in real.stdout.decode().splitlines() if not line.startswith("+")]
    assert ["--nproc_per_node=3", launch.program, *launch.arguments] == lines
    assert (launch.processes, launch.visible_gpus, launch.passes_local_rank) == (3, 2, False)
    assert shlex.join(launch.with_tail(["--y"])) == "bash ./dist_train.sh 'my cfg.py' 3 --y"


def test_a_word_knows_whether_it_was_typed_in_the_terminal_or_in_a_script(tmp_path):
    (tmp_path / "dist_train.sh").write_text(EDITED)
    launch = command("A=1 bash dist_train.sh c.py 3 --epochs=5 --epochs_x")
    assert str(launch.span("--tag")) == "dist_train.sh:9:5"
    assert str(launch.span("--epochs")) == "command:1:31"
    assert str(launch.span("--absent", "A")) == "command:1:1"
    assert launch.folder == tmp_path


@pytest.mark.parametrize(
    ("word", "expected"),
    [
        ("configs/$A/$B.py", "configs/a/b.py"),
        ("./$A/$B/", "./a/b/"),
        ("out=./$A/$B/$A-$B.log", "out=./a/b/a-b.log"),
        ("$((8/$N/2))", "2"),
        ("${UNSET:-$A/${B}}", "a/b"),
    ],
)
def test_a_path_may_hold_several_variables(tmp_path, word, expected):
    (tmp_path / "run.sh").write_text(f"A=a; B=b; N=2\nC={word}\npython train.py {word} $C\n")
    assert list(command("bash run.sh").arguments) == [expected, expected]


def test_a_flag_is_changed_where_it_stands():
    words = ["--a=1", "--b", "2", "--set", "K", "-1"]
    assert with_flag(words, "--a", "3") == ["--a", "3", "--b", "2", "--set", "K", "-1"]
    assert with_flag(words, "--c", before="--set") == ["--a=1", "--b", "2", "--c", *words[3:]]
    assert without_flag(words, "--b") == ["--a=1", *words[3:]]
    assert [list_flag_values(words, name) for name in ("--a", "--set")] == [["1"], ["K", "-1"]]


STOCK = [flag("--epochs", type=int), flag("--ckpt"), flag("--ckpt_every", type=int, default=1)]
FORK = """
parser = argparse.ArgumentParser()
parser.add_argument("--epochs", type=int, default=7, help=f"{x}")
parser.add_argument("--options", nargs="+", action=DictAction)
args = parser.parse_args()
folder.mkdir(parents=True)
"""


@pytest.mark.parametrize(
    ("script", "arguments", "refusal", "epochs"),
    [
        (None, "--ep=3", "", 3),
        (None, "--ck 3", "ambiguous option", None),
        (None, "--epochs 2.5", "invalid int value", None),
        (None, "--options a=1", "unrecognized arguments: --options a=1", None),
        (FORK, "--options a=1 b=2", "", 7),
        (FORK, "--ckpt x", "unrecognized", 7),
        ("\ufeff" + FORK, "--ckpt x", "unrecognized", 7),
        (FORK.replace("args =", "add_more(parser)\nargs ="), "--ckpt x", "", 7),
        (FORK.replace("parse_args", "parse_known_args"), "--ckpt x", "", 7),
        ("print 'Python 2'", "--ep 3", "", 3),
    ],
)
def test_flags_are_the_scripts_own_or_else_stock(tmp_path, script, arguments, refusal, epochs):
    if script:
        (tmp_path / "train.py").write_text(script, "utf-8")
    flags = read_flags(command(f"python train.py {arguments}"), STOCK)
    assert refusal in flags.refusal
    assert bool(refusal) == bool(flags.refusal)
    assert (flags.values["epochs"], flags.values["ckpt_every"]) == (epochs, 1)


def test_versions_come_from_the_environment_that_would_start(tmp_path):
    def write(name, text):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
        (tmp_path / name).chmod(0o755)

    site = "conda/lib/python3.8/site-packages"
    write("conda/bin/python", "")
    write(f"{site}/torch-1.13.1.dist-info/METADATA", "Name: torch\nVersion: 1.13.1+cu117\n")
    write(f"{site}/torchvision-0.14.dist-info/METADATA", "Version: 0.14\n")
    write(f"{site}/easy-install.pth", f"{tmp_path}/source\n")
    write("source/mmcv_full.egg-info/PKG-INFO", "Version: 1.7.0\n")
    write("bin/torchrun", f"#!{tmp_path}/conda/bin/python\n")
    write("bin/python", "#!/usr/bin/env bash\nexec pyenv exec python\n")
    started = command("torchrun t.py", PATH=f"{tmp_path}/bin")
    assert find_installed_version(started, "torch") == "1.13.1+cu117"
    assert find_installed_version(started, "mmcv", "mmcv-full") == "1.7.0"
    assert find_installed_version(command("conda/bin/python t.py"), "torch") == "1.13.1+cu117"
    assert find_installed_version(command("python t.py", PATH=f"{tmp_path}/bin"), "torch") is None
