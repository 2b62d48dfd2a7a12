"""The manual says what the product does. `make docs` regenerates what these tests compare."""

import doctest
import re
import runpy
from pathlib import Path

import pytest
from support import ROOT, cli, openpcdet, write

import lrviz
from lrviz import schedule
from lrviz.cli import main
from lrviz.trainers.common import formula
from lrviz.trainers.openpcdet import modes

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


def test_the_python_examples():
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


def test_the_architecture_page_adds_an_optimizer_by_one_function_and_one_row(monkeypatch):
    page = text(ROOT / "docs/architecture.md")
    (example,) = re.findall(r"(?s)```python\n(.*?)```", page)
    monkeypatch.setitem(modes.MODES, "adam_linear", None)  # so that it is taken out afterwards
    exec(example, {**vars(schedule), **vars(formula), **vars(modes)})
    config = write(openpcdet(OPTIMIZER="adam_linear", FINAL_LR=0.001))
    run = lrviz.simulate(config, samples=50)
    assert run.lr[[0, 500]] == pytest.approx([0.003, 0.002])
    said = {finding.key.removeprefix("OPTIMIZATION."): finding for finding in run.findings}
    assert "FINAL_LR" not in said
    assert said["LR_DECAY"].help == "the rate falls in a line to FINAL_LR"
