"""The manual says what the product does. `make docs` regenerates what these tests compare."""

import doctest
import json
import re
import runpy
import shutil
from pathlib import Path

import pytest
from support import ROOT, cli, openpcdet, process, write

from lrviz.cli import main

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]


def text(page):
    return page.read_text(encoding="utf-8")


def test_the_rules_page_is_current():
    assert text(ROOT / "docs/rules.md") == cli("rules", "--markdown").stdout


@pytest.mark.parametrize(
    "page", [p for p in PAGES if "```console" in text(p)], ids=lambda p: p.name
)
def test_transcripts_are_current(page):
    refreshed = runpy.run_path(str(ROOT / "scripts/transcripts.py"))["refreshed"]
    assert refreshed(text(page)) == text(page)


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
