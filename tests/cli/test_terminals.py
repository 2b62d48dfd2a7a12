"""The real process, on the streams and with the names that users really have."""

import csv
import os
import pty
import re
import signal
import subprocess
import sys
import time
from pathlib import Path
from xml.etree import ElementTree

import pytest
from support import ROOT, SAMPLES, cli, command, openpcdet, process, write

PLOT = ("plot", SAMPLES / "openpcdet_onecycle.yaml", "--samples")
COLOUR = re.compile(r"\x1b\[(\d+;)*[349][0-8](;\d+)*m")


def on_a_terminal(*args, until=None, **env):
    """What the command shows. It is ended once it has shown `until`."""
    ours, theirs = pty.openpty()
    env = os.environ | {"TERM": "xterm-256color", "PYTHONIOENCODING": "utf-8"} | env
    with subprocess.Popen(command(*args), stdout=theirs, stderr=theirs, env=env) as child:
        os.close(theirs)
        shown = b""
        try:
            while chunk := os.read(ours, 65536):
                shown += chunk
                if until and until.encode() in shown:
                    child.terminate()
        except OSError:  # Linux's way of saying that the child has closed the terminal
            pass
    os.close(ours)
    assert child.returncode == (-signal.SIGTERM if until else 0), shown
    return shown.decode()


def test_a_terminal_gets_a_chart_and_colour_within_its_width():
    shown = on_a_terminal(*PLOT, 100, "--no-file")
    assert "▀" in shown
    assert COLOUR.search(shown)
    assert max(map(len, re.sub(r"\x1b\[[\d;]*m", "", shown).splitlines())) <= 80


def test_no_color_keeps_the_chart_and_drops_the_colours():
    shown = on_a_terminal(*PLOT, 100, "--no-file", "--log", NO_COLOR="1")
    assert "┤" in shown
    assert not COLOUR.search(shown)


def test_a_long_export_shows_progress():
    shown = on_a_terminal(*PLOT, 9_000_000, "-o", "a.csv", until="Writing the CSV")
    assert "Writing the CSV" in shown
    assert shown.rindex("\x1b[?25h") > shown.rindex("\x1b[?25l")  # the cursor is not left hidden


@pytest.mark.parametrize("encoding", ["ascii", "cp1252"])
def test_output_survives_an_encoding_that_lacks_its_characters(encoding):
    config = write(openpcdet(), "配置.yaml")
    shown = on_a_terminal("plot", config, "--samples", 100, "--no-file", PYTHONIOENCODING="ascii")
    assert "100 samples / 5 per batch" in shown
    result = process("audit", config, env={"PYTHONIOENCODING": encoding})
    assert (result.returncode, result.stderr) == (0, b"")


@pytest.mark.parametrize(
    "args", [(*PLOT, 100_000, "-o", "-"), ("rules",), (*PLOT, 100, "--no-file")]
)
def test_a_closed_pipe_is_quiet(args):
    reader, writer = os.pipe()
    os.close(reader)
    result = subprocess.run(command(*args), stdout=writer, stderr=subprocess.PIPE, timeout=60)
    os.close(writer)
    assert result.stderr == b""


@pytest.mark.parametrize(("closed", "status"), [(0, 2), (1, 0)])
def test_a_closed_standard_stream_gives_no_traceback(closed, status):
    config = write(openpcdet()) if closed else "-"
    result = process("audit", config, preexec_fn=lambda: os.close(closed))
    assert (result.returncode, b"Traceback" in result.stderr) == (status, False)


def test_no_line_of_text_is_a_github_command():
    output = cli("plot", write(openpcdet(), "::error::x.yaml"), "--samples", 10, "--no-file").stdout
    assert output.startswith("\\::error::x.yaml")


@pytest.mark.parametrize(
    ("number", "status"), [(signal.SIGINT, 130), (signal.SIGTERM, -15), (signal.SIGHUP, -1)]
)
def test_a_signal_leaves_the_old_file_and_no_draft(number, status):
    write("old", "a.csv")
    with subprocess.Popen(
        command(*PLOT, 9_000_000, "-o", "a.csv"),
        stderr=subprocess.PIPE,
        preexec_fn=lambda: signal.signal(number, signal.SIG_DFL),
    ) as child:
        while child.poll() is None and not any(d.stat().st_size for d in Path().glob(".lrviz*")):
            time.sleep(0.01)
        child.send_signal(number)
        assert (child.communicate()[1], child.returncode) == (b"", status)
    assert {path.name: path.read_text() for path in Path().iterdir()} == {"a.csv": "old"}


def test_under_nohup_a_hangup_does_not_end_an_export():
    with subprocess.Popen(
        command(*PLOT, 20_000, "-o", "a.csv"),
        preexec_fn=lambda: signal.signal(signal.SIGHUP, signal.SIG_IGN),
    ) as child:
        while child.poll() is None:
            child.send_signal(signal.SIGHUP)
            time.sleep(0.01)
    assert (child.returncode, os.listdir()) == (0, ["a.csv"])


@pytest.mark.skipif(sys.platform != "linux", reason="elsewhere there is always a display")
def test_show_without_a_display_fails_and_writes_nothing():
    result = process(*PLOT, 100, "--show", env={"DISPLAY": "", "WAYLAND_DISPLAY": ""})
    assert (result.returncode, os.listdir()) == (2, [])
    assert b"no display" in result.stderr


def test_plot_works_quietly_when_the_home_cannot_be_written():
    nowhere = f"{Path(write('', 'file')).absolute()}/home"
    names = ("HOME", "XDG_CACHE_HOME", "XDG_CONFIG_HOME", "MPLCONFIGDIR")
    result = process(*PLOT, 100, env=dict.fromkeys(names, nowhere))
    assert (result.returncode, result.stderr) == (0, b"")


@pytest.mark.parametrize(
    "args",
    [
        ("--help",),
        ("audit", SAMPLES, "--samples", 100),
        (*PLOT, 10**9, "--no-file"),
        (*PLOT, 100, "--format", "json"),
    ],
)
def test_heavy_libraries_are_imported_only_to_draw_or_tabulate(args):
    imports = process(*args, env={"PYTHONPROFILEIMPORTTIME": "1"}).stderr.decode()
    assert "click" in imports
    heavy = "numpy|matplotlib|plotext" + "|rich" * ("--no-file" not in args)
    assert not re.search(rf"\| +({heavy})$", imports, re.MULTILINE)


def test_the_shell_completes_options_and_the_version_is_printed():
    env = {"_LRVIZ_COMPLETE": "bash_complete", "COMP_WORDS": "lrviz plot --sam", "COMP_CWORD": "2"}
    assert process(env=env).stdout == b"plain,--samples\n"
    assert re.fullmatch(r"lrviz, version \d+\.\d+\.\d+\n", cli("--version").stdout)


HOSTILE = ["$x^$ 100%", "[bold]a[-]", "=1+1", "a\n::error::b", "\x1b[31mred", 'a,"b"', "<b>&"]


@pytest.mark.parametrize("text", HOSTILE)
def test_users_text_stays_text(text):
    shown = text.replace("\n", "\\n").replace("\x1b", "\\x1b")
    escaped = text.encode("unicode_escape").decode().replace('"', '\\"')
    config = write(
        openpcdet(**{f'"{escaped}"': f'"{escaped}"', "LR_WARMUP": f'"{escaped}"'}), f"{text}.yaml"
    )
    for args in (("plot", config, "--samples", 10, "-o", "a.svg"), ("audit", config)):
        output = cli(*args).stdout
        assert f"{shown}.yaml" in output
        assert "\x1b" not in output
    assert any(shown in line for line in ElementTree.parse("a.svg").getroot().itertext())
    commands = cli("audit", config, "--format", "github").stdout.splitlines()
    assert commands
    assert all(re.match(r"::(warning|notice) file=[^:,]*,line=", line) for line in commands)
    table = cli("plot", config, write(openpcdet()), "--samples", 10, "-o", "-").stdout
    cell = list(csv.reader(table.splitlines()))[1][-1]
    assert cell == "'" * text.startswith("=") + f"{shown}.yaml"


def test_the_chart_marks_key_points_and_the_first_launch_on_round_ticks():
    resume = ("--batch-size", 10, "--resume-epoch", 30, "--before", "batch-size=5")
    shown = re.sub(r"\x1b\[[\d;]*m", "", on_a_terminal(*PLOT, 100, *resume, "--no-file"))
    inside = "".join(re.findall("[│┤](.*)│", shown))
    assert (inside.count("●"), "···" in inside) == (2, True)  # low_lr is also lr_max
    assert re.findall(r"(\S+)┤", shown) == ["3e-3", "2e-3", "1e-3", "0"]
    assert " 0 20 40 60 80 100 " in " ".join(shown.split())


@pytest.mark.parametrize("columns", [40, 60, 80])
def test_no_number_and_no_path_is_broken(columns, monkeypatch):
    monkeypatch.setenv("COLUMNS", str(columns))
    name = write(openpcdet(), "a folder with spaces/and a long name for the config.yaml")
    output = cli("plot", name, "--samples", 5_000_000, "-o", f"{name}.png").stdout
    for whole in (name, f"{name}.png", "30 to 99", "30,000,000 to 99,999,999", "3e-3 → 3e-8"):
        assert whole in output
    assert all(len(line) <= columns or name in line for line in output.splitlines())


@pytest.mark.parametrize("columns", [40, 50, 60, 80])
def test_each_cell_of_a_narrow_table_stands_under_its_header(columns, monkeypatch):
    monkeypatch.setenv("COLUMNS", str(columns))
    blocks = cli(*PLOT, 3712, "--no-file").stdout.split("\n\n")
    cells = {}
    for header, *rows in (block.splitlines() for block in blocks if block.startswith("  phase")):
        (row,) = (row for row in rows if row.startswith("  annealing"))
        for name in re.finditer(r"\S+( \S+)?", header):
            cells[name[0]] = row[name.start() :].split("  ")[0]
    assert cells == {
        "phase": "annealing",
        "epochs": "30 to 99",
        "iterations": "22,290 to 74,299",
        "rate": "3e-3 → 3e-8",
        "set by": "LR, DIV_FACTOR",
    }


def test_a_folded_sum_keeps_each_number_with_its_sign_and_noun(monkeypatch):
    monkeypatch.setenv("COLUMNS", "50")
    assert "743 iterations\n  × 100 epochs = 74,300\n" in cli(*PLOT, 3712, "--no-file").stdout


def test_adapt_fits_a_narrow_terminal_but_for_what_is_pasted(monkeypatch):
    monkeypatch.setenv("COLUMNS", "50")
    config = SAMPLES / "mmengine_warmup_multistep.py"
    lines = cli("adapt", config, "--before", "gpus=8", "--gpus", 1).stdout.splitlines()
    assert [line.split()[0] for line in lines if len(line) > 50] == ["--cfg-options"]


def test_a_log_chart_of_five_decades_marks_each():
    shown = cli(*PLOT, 3712, "--no-file", "--log").stdout
    assert re.findall(r"(\S+)┤", shown) == ["1e-3", "1e-4", "1e-5", "1e-6", "1e-7"]


def test_the_trainers_pythonpath_does_not_replace_lrvizs_own_packages():
    write("raise SystemExit('imported')", "trainer_env/click.py")
    path = os.pathsep.join(["trainer_env", str(ROOT)])
    result = process("rules", env={"PYTHONPATH": path})
    assert (result.returncode, result.stderr) == (0, b"")
