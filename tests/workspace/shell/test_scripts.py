"""Scripts as people write them. The expected values are worked out by hand from bash's manual."""

import os
import shlex

import pytest
from support import write

from lrviz import limits
from lrviz.errors import LrvizError
from lrviz.workspace.command import has_unknown
from lrviz.workspace.installed import find_installed_version
from lrviz.workspace.launchers import read_commands


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def read(script, line="bash run.sh", **variables):
    write(script, "run.sh")
    return read_commands(shlex.split(line), variables)


def list_faults(command):
    return [fault for fault in command.faults if not fault.is_of_environment]


@pytest.mark.parametrize(
    ("script", "launches"),
    [
        ("python train.py a \\\n", ["a"]),
        ("python train.py a \\\n\npython train.py b\n", ["a", "b"]),
        ("python train.py a \\\n  # --b 1 \\\n  --c 2\n", ["a"]),
        ("python train.py a \\\n#  --b 1\npython train.py c\n", ["a", "c"]),
        ("python train.py a > log b 2>&1 c\n", ["a b c"]),
        ("python train.py --ep\\\nochs 2\n", ["--epochs 2"]),
        ("X=a\\\nb\npython train.py $X\n", ["ab"]),
        ('X="1 2"\npython train.py "${X%% *}"\n', ["1"]),
        ('C="python train.py a"\necho $C\neval $C\n$C b\n', ["a", "a b"]),
        ("nvidia-smi\nmkdir -p logs\npython train.py a | tee logs/a\n", ["a"]),
        (": <<'END'\npython train.py a\nEND\npython train.py b\n", ["b"]),
        ("python train.py $'a\\tb'\necho $'\\u1'\n", ["a\tb"]),
        ("<< notes\npython train.py it's\nnotes\npython train.py b\n", ["b"]),
        ("# 训练\npython train.py 实验\n", ["实验"]),
    ],
)
def test_a_script_gives_its_launches(script, launches):
    assert [" ".join(command.arguments) for command in read(script)] == launches


def test_an_unknown_value_spoils_only_its_own_word():
    (command,) = read("python train.py --tag run_$(date +%F) --epochs 3\n")
    assert [has_unknown(word) for word in command.arguments] == [False, True, False, False]
    assert command.condition is None


def test_a_launch_after_a_possible_exit_names_that_line():
    (command,) = read("f() {\nif ping host; then exit 0; fi\n}\nf\npython train.py\n")
    assert str(command.condition) == "run.sh:2:1"


JOB = "#!/bin/bash\n#SBATCH {}\n\n{}\n#SBATCH --ntasks=99\n"


@pytest.mark.parametrize(
    ("directives", "line", "typed", "processes"),
    [
        ("-N 2 --ntasks-per-node=4", "srun python train.py", "", 8),
        ("--nodes=2 --tasks-per-node 3  # three", "srun python train.py", "", 6),
        ("-n 4", "srun python train.py", "--ntasks=2", 2),
        ("-n 4", "srun -n1 python train.py", "", 1),
        ("-n 4", "python train.py", "", 1),
        ("--gres=gpu:a100:4", "torchrun --nproc_per_node=$SLURM_GPUS_ON_NODE train.py", "", 4),
        ("--ntasks-per-socket=2", "srun python train.py", "", None),
    ],
)
def test_a_job_has_the_tasks_that_slurm_gives_it(directives, line, typed, processes):
    (command,) = read(JOB.format(directives, line), f"sbatch {typed} run.sh")
    assert command.processes == processes


def test_each_task_of_an_array_is_a_launch():
    line = "RATES=(a b c d e)\npython train.py ${RATES[$SLURM_ARRAY_TASK_ID]}"
    commands = read(JOB.format("--array=0-4:2%1", line), "sbatch run.sh")
    assert [command.arguments for command in commands] == [("a",), ("c",), ("e",)]


@pytest.mark.parametrize(
    ("script", "environment"),
    [
        ("source ~/conda/etc/profile.d/conda.sh\nconda activate det\npython train.py", "conda"),
        ("conda run --no-capture-output -n det python train.py", "conda"),
        ("source .venv/bin/activate\npython train.py", "venv"),
        ("uv run --frozen train.py", "venv"),
        ("conda activate absent\npython train.py", None),
    ],
)
def test_versions_are_those_of_the_activated_environment(tmp_path, script, environment):
    versions = {"conda": "1.13.1", "venv": "2.5.0", "outer": "2.1.0"}
    for name, folder in {"conda": "conda/envs/det", "venv": ".venv", "outer": "conda"}.items():
        write("", f"{folder}/bin/python")
        os.chmod(f"{folder}/bin/python", 0o755)
        metadata = f"{folder}/lib/python3.9/site-packages/torch-1.dist-info/METADATA"
        write(f"Name: torch\nVersion: {versions[name]}\n", metadata)
    conda = tmp_path / "conda"
    (command,) = read(script, PATH=f"{conda}/bin", CONDA_EXE=f"{conda}/bin/conda")
    assert find_installed_version(command, "torch") == versions.get(environment)


def test_mim_starts_the_script_of_its_package():
    (command,) = read("mim train mmdet c.py --launcher pytorch -G 4 --work-dir w")
    assert command.program == "mmdet/.mim/tools/train.py"
    assert command.arguments == ("c.py", "--launcher=pytorch", "--work-dir", "w")
    assert command.processes == 4


@pytest.mark.parametrize(
    ("script", "line", "says", "corrected"),
    [
        ("python train.py\n", "./run.sh", "permission", "bash ./run.sh"),
        ("python train.py\n", "run.sh", "current folder", "bash run.sh"),
        ("python train.py\n", "bash runn.sh", "there is no runn.sh", "bash run.sh"),
        ("python train.py \\\r\n  a\r\n", "bash run.sh", "Windows line ends", ""),
        ("python train.py ${@:2}\n", "bin/sh run.sh", "only bash", "bash run.sh"),
        ("python train.py\n", "sbatch run.sh", "#!", ""),
        ("\ufeff#!/bin/bash\npython train.py\n", "sbatch run.sh", "#!", ""),
        ("python train.py\n".encode("utf-16"), "bash run.sh", "UTF-16", ""),
        ("python train.py \\ \n  --a 1\n", "bash run.sh", "a space follows", ""),
        ("", "nohup A=1 python train.py", "the name of the program", "A=1 nohup python train.py"),
        ("", "torchrun --use_env train.py", "refuses", "torchrun train.py"),
        ("set -u\npython train.py $1\n", "bash run.sh", "exits on this line", ""),
    ],
)
def test_a_command_that_dies_at_once_has_a_fault(script, line, says, corrected):
    write("", "bin/dash")
    os.symlink("dash", "bin/sh")
    os.chmod("bin/dash", 0o755)
    (command,) = read(script, line)
    (fault,) = list_faults(command)
    assert says in fault.message
    assert " ".join(fault.words) == corrected


@pytest.mark.parametrize(
    ("script", "says"),
    [
        ("#" * (limits.SHELL_CHARACTERS + 1), "characters"),
        ("f() { f; }\nf", "levels deep"),
        ("source run.sh", "levels deep"),
        ("bash run.sh", "launchers and scripts"),
        ("for i in {1..101}; do python train.py $i; done", "101 launches"),
        ("for a in {1..999}; do for b in {1..999}; do :; done; done", "steps"),
        ("echo " + "{a,b}" * 40, "steps"),
        ("echo " + "$(echo " * 3000 + ")" * 3000, "levels deep"),
        ("echo $((" + "(" * 3000 + "1" + ")" * 3000 + "))", "levels deep"),
        ("echo " + "${a:-" * 3000 + "}" * 3000, "levels deep"),
        ("if true; then\npython train.py", "cannot read this line"),
    ],
    ids=lambda text: text[:20],
)
def test_a_script_past_a_limit_is_refused(script, says):
    with pytest.raises(LrvizError, match=says):
        read(script)
