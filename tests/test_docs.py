"""The manual says what the product does. `make docs` regenerates what these tests compare."""

import doctest
import json
import re
import runpy
import shlex
import shutil
from pathlib import Path

import click
import pytest
from click.testing import CliRunner
from support import ROOT, cli, openpcdet, process, said, write

from lrviz.cli import main

README = ROOT / "README.md"
CHINESE_README = ROOT / "README.zh-CN.md"
GUIDE = ROOT / "docs/guide.md"
PAGES = [README, CHINESE_README, *sorted((ROOT / "docs").rglob("*.md"))]


def text(page):
    return page.read_text(encoding="utf-8")


def test_the_rules_page_is_current():
    assert text(ROOT / "docs/rules.md") == cli("rules", "--markdown").stdout


@pytest.mark.parametrize(
    "page", [p for p in PAGES if "```console" in text(p)], ids=lambda p: p.name
)
def test_transcripts_are_current(page):
    refresh = runpy.run_path(str(ROOT / "scripts/transcripts.py"))["refresh"]
    assert refresh(text(page)) == text(page)


def test_the_python_examples_pass():
    Path("sample_configs").symlink_to(ROOT / "sample_configs")
    examples = "\n".join(
        re.findall(r"```pycon\n(.*?)```", text(ROOT / "docs/python.md"), re.DOTALL)
    )
    test = doctest.DocTestParser().get_doctest(examples, {}, "python.md", None, 0)
    result = doctest.DocTestRunner().run(test)
    assert result.attempted
    assert not result.failed


def test_links_lead_somewhere():
    links = [
        (page, link) for page in PAGES for link in re.findall(r"\]\((?!http)([^)#]+)", text(page))
    ]
    assert links
    assert [link for page, link in links if not (page.parent / link).exists()] == []


def list_anchors(page):
    """Name a page's headings as GitHub does."""
    prose = re.sub(r"(?s)```.*?```", "", text(page))
    headings = re.findall(r"(?m)^#+ (.*)", prose)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def test_links_lead_to_headings_that_exist():
    broken = []
    for page in [*PAGES, ROOT / "CHANGELOG.md"]:
        for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#([^)]+)\)", text(page)):
            if anchor not in list_anchors(page.parent / file if file else page):
                broken.append(f"{page.name}: {file}#{anchor}")
    assert broken == []


def test_the_chinese_readme_has_the_same_commands_output_links_and_figures():
    def outline(page):
        blocks = re.findall(r"(?s)```(\w+)\n(.*?)```", text(page))
        prose = re.sub(r"(?s)```.*?```", "", text(page))
        return {
            # Only the comments beside shell commands are translated.
            "blocks": [
                re.sub(r" +#.*", "", code) if kind == "sh" else code for kind, code in blocks
            ],
            "headings": re.findall(r"(?m)^#+", prose),
            "code": sorted(re.findall(r"`([^`]+)`", prose)),
            "links": [link for link in re.findall(r"\]\((.*?)\)", prose) if "README" not in link],
            "versions": re.findall(r"\d+\.\d+|1e-\d+", prose),
            "speed-ups": re.findall(r"(\d+)\s+(?:times|倍)", prose),
        }

    assert outline(CHINESE_README) == outline(README)
    assert CHINESE_README.name in text(README).split("\n\n")[1]


def test_the_guide_has_at_most_4000_words_beside_its_examples():
    prose = re.sub(r"(?s)```.*?```", "", text(GUIDE))
    assert len(prose.split()) <= 4000


def test_every_command_line_in_the_manual_has_options_that_its_command_takes():
    """The examples that need a user's own files cannot be run, so they are parsed."""
    lines = []
    for page in PAGES:
        joined = text(page).replace("\\\n", " ")
        lines += re.findall(
            r"(?m)^(?:    )?lrviz ((?:plot|audit|check|adapt|verify) [^\[\n]*)$", joined
        )
        lines += re.findall(r"`lrviz ((?:plot|audit|check|adapt|verify|rules) [^`\n]+)`", joined)
    assert len(lines) > 20
    for line in lines:
        name, *words = shlex.split(line)
        command = main.get_command(None, name)
        # This raises on an option that the command lacks, or that has no value.
        command.make_parser(click.Context(command, **command.context_settings)).parse_args(words)


def test_the_help_of_adapt_lists_no_option_that_it_refuses():
    assert "--resume-epoch" not in cli("adapt", "--help").stdout
    refusal = cli("adapt", write(openpcdet()), "--resume-epoch", 3)
    assert "does not take --resume-epoch" in said(refusal.stderr)


@pytest.mark.parametrize(
    ("typed", "offered"),
    [("ve", "plain,verify"), ("plot --swe", "plain,--sweep"), ("check python tr", "file,tr")],
)
def test_the_shell_can_complete_commands_options_and_files(typed, offered):
    variables = {
        "_LRVIZ_COMPLETE": "bash_complete",
        "COMP_WORDS": f"lrviz {typed}",
        "COMP_CWORD": str(len(typed.split())),
    }
    result = CliRunner().invoke(main, prog_name="lrviz", env=variables)
    assert result.stdout.split() == [offered]


def test_every_option_is_documented():
    manual = "".join(map(text, (ROOT / "docs").glob("*.md")))
    commands = [main.get_command(None, name) for name in main.list_commands(None)]
    params = (param for command in commands for param in command.params)
    options = {p.opts[0] for p in params if p.opts[0].startswith("-") and not p.hidden}
    assert [option for option in options if f"`{option}" not in manual] == []


def test_the_architecture_page_adds_an_optimizer_by_one_function_and_one_row():
    example = re.findall(r"(?s)```python\n(.*?)```", text(ROOT / "docs/architecture.md"))[-1]
    shutil.copytree(ROOT / "lrviz", "lrviz")
    modes = Path("lrviz/trainers/openpcdet/curve/modes.py")
    modes.write_text(text(modes).replace("MODES = {\n", example), encoding="utf-8")

    def run(command, **keys):
        config = write(openpcdet(**{"OPTIMIZER": "sgd_linear", **keys}))
        return json.loads(process(command, config, "--samples", 50, "--format", "json").stdout)

    def findings_by_key(**keys):
        return {
            finding["key"].partition(".")[2]: finding
            for finding in run("audit", **keys)["findings"]
        }

    assert run("plot", FINAL_LR=0.001)["key_points"]["lr_end"]["lr"] == pytest.approx(0.001002)
    assert findings_by_key(FINAL_LR=0.001)["LR_DECAY"]["help"] == "FINAL_LR sets it"
    assert findings_by_key(FINAL_LR=0.001, MOMENTUM=9)["MOMENTUM"]["rule"] == "momentum-too-high"
    assert findings_by_key(FINAL_RL=0.001)["FINAL_RL"]["help"] == "did you mean FINAL_LR?"
    assert (
        findings_by_key(OPTIMIZER="adam_onecycle", FINAL_LR=0.001)["FINAL_LR"]["rule"]
        == "unused-key"
    )
