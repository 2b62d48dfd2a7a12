"""`lrviz audit`: positions, folders, choices and formats."""

import json
from pathlib import Path

import attr
import pytest
import sarif_om
import yaml
from support import ROOT, cli, dota, findings, openpcdet, rules_by_key, said, write

ALL_LIVE = openpcdet(OPTIMIZER="sgd", MOMS=None, PCT_START=None, DIV_FACTOR=None, WARMUP_EPOCH=None)


def test_one_cycle_ignores_six_keys_and_one_must_stay():
    dead = {
        f["key"]: (f["line"], f["column"], f["removable"])
        for f in findings(write(openpcdet()))
        if f["key"]
    }
    assert dead == {
        "OPTIMIZATION.MOMENTUM": (11, 3, True),
        "OPTIMIZATION.DECAY_STEP_LIST": (15, 3, False),
        "OPTIMIZATION.LR_DECAY": (16, 3, True),
        "OPTIMIZATION.LR_CLIP": (17, 3, True),
        "OPTIMIZATION.LR_WARMUP": (18, 3, True),
        "OPTIMIZATION.WARMUP_EPOCH": (19, 3, True),
    }


def test_stock_leftovers_fold_and_an_edit_stands_out():
    shown = cli("audit", write(openpcdet(LR_WARMUP="True")), "--samples", 100).stdout
    edited, leftovers, tally = shown.split("\n\n")
    assert edited.splitlines() == [
        "warning[unused-key]: LR_WARMUP has no effect under adam_onecycle",
        "    --> config.yaml:18:3",
        "   8 |   OPTIMIZER: adam_onecycle",
        "     |   ------------------------ because of this",
        "  18 |   LR_WARMUP: True",
        "     |   ^^^^^^^^^^^^^^^",
        "     = help: PCT_START sets the warm-up, as a share of the run",
    ]
    assert len(leftovers.splitlines()) == 7
    assert "the trainer crashes without it" in leftovers
    assert said(tally) == "1 config checked: 2 warnings. --prune turns ignored keys into comments."


def test_all_faults_come_in_one_pass():
    text = openpcdet(LR="3e-3", NUM_EPOCHS="8.5", DIV_FACTOR=0, GRAD_NORM_CLIP=None, MOMS=0.9)
    crashes = {f["key"].split(".")[1] for f in findings(write(text)) if f["crash"]}
    assert crashes == {"LR", "NUM_EPOCHS", "DIV_FACTOR", "GRAD_NORM_CLIP", "MOMS"}


@pytest.mark.parametrize(
    ("text", "options", "status"),
    [
        (ALL_LIVE, "--trainer-version 0.5.2 --strict --epochs 80", 0),
        (openpcdet(), "", 0),
        (openpcdet(), "--strict", 1),
        (openpcdet(), "--strict --ignore unused-key", 0),
        (openpcdet(LR="3e-3"), "", 1),
        (openpcdet(LR="3e-3"), "--select unused-key,unknown-key", 0),
        (openpcdet(LR="3e-3  # lrviz: ignore[wrong-type, number-as-text]"), "", 0),
        (openpcdet(LR="3e-3  # lrviz: ignore"), "", 0),
        (openpcdet(LR="3e-3  # lrviz: ignore[unused-key]"), "", 1),
        (openpcdet(), "--select unused", 2),
        (openpcdet(), "--select ,", 2),
        (openpcdet(), "--classes 3", 2),
        ("model: yolov8n.pt\nepochs: 100\n", "--classes 3", 0),
        (openpcdet(), "--select unused-key --ignore unused-key", 2),
        (openpcdet(), "--resume-epoch 30 --before gpus=4", 2),
        (openpcdet(), "--resume-epoch 30 --before gpus=4 --select resume-changes-schedule", 2),
        (openpcdet(), "--resume-epoch 30 --before gpus=4 --samples 100", 0),
        ("a: [", "", 2),
        ("name: not a training config", "", 2),
    ],
)
def test_the_exit_status_is_1_for_a_selected_error_and_2_for_bad_input(text, options, status):
    assert cli("audit", write(text), *options.split()).exit_code == status


@pytest.mark.parametrize(
    ("text", "key", "remedy"),
    [
        (openpcdet(PCT_STRAT=1), "OPTIMIZATION.PCT_STRAT", "PCT_START, which line 13 sets"),
        (
            openpcdet(PCT_START=None, PCT_STRAT=1),
            "OPTIMIZATION.PCT_STRAT",
            "did you mean PCT_START?",
        ),
        (openpcdet(LR=None, lr=1), "OPTIMIZATION.lr", "did you mean LR? Keys are case-sensitive"),
        (openpcdet(LR=None) + "LR: 0.1\n", "LR", "did you mean OPTIMIZATION.LR?"),
        (openpcdet(LR=None, lr=1), "OPTIMIZATION.LR", "rename OPTIMIZATION.lr"),
        (
            openpcdet().replace("NAME: PointPillar", "USE_AMP: true"),
            "MODEL.USE_AMP",
            "OPTIMIZATION.USE_AMP",
        ),
        (dota(weight_decay=1), "TRAIN.weight_decay", "did you mean wd?"),
        (dota(lr=None) + "TEST: {lr: 1}", "TEST.lr", "did you mean TRAIN.lr?"),
        (dota(top="lr: 1\n", lr=None), "lr", "did you mean TRAIN.lr?"),
        (dota(end_epoch=30), "TRAIN.lr_step", "'23,26'"),
    ],
)
def test_a_remedy_names_the_intended_key_or_value(text, key, remedy):
    assert remedy in {f["key"]: f["help"] for f in findings(write(text))}[key]


def test_a_folder_folds_its_findings_and_passes_over_the_rest():
    for name in ("a", "b", "deep/c", ".venv/d", "env/lib/e"):
        write(openpcdet(LR="3e-3"), f"{name}.yaml")
    write("", "env/pyvenv.cfg")
    write("services: {web: {image: x}}", "compose.yml")
    write("{{ a: template", "chart.yaml")
    write("model = Net()\ntrain_dataloader = DataLoader()\nrunner = Runner()", "train.py")
    write("env: OPTIMIZER\n---\nb: 2", "job.yaml")
    result = cli("audit")
    assert result.exit_code == 1
    assert result.stdout.count("error[number-as-text]") == 1
    assert result.stdout.count("needs-samples") == 1
    assert "also: deep/c.yaml:9:3" in result.stdout
    assert "3 configs checked: 3 errors" in result.stdout


def test_an_unreadable_file_does_not_stop_the_rest():
    write(openpcdet().replace("  LR:", "\tLR:"), "a.yaml")
    write(openpcdet(LR="3e-3"), "b.yaml")
    errors = [(f["file"], f["rule"]) for f in findings(".") if f["severity"] == "error"]
    assert errors == [("a.yaml", "unreadable-file"), ("b.yaml", "number-as-text")]
    assert cli("audit").exit_code == 2
    assert cli("audit", "--ignore", "unreadable-file").exit_code == 1


def test_options_that_do_not_fit_one_file_do_not_stop_the_rest():
    both = (write(dota(), "a.yaml"), write(openpcdet(LR="3e-3"), "b.yaml"))
    options = ("--samples", 100, "--gpus", 2, "--resume-epoch", 5, "--before", "batch-size=4")
    errors = [(f["file"], f["rule"]) for f in findings(*both, *options) if f["severity"] == "error"]
    assert errors == [("a.yaml", "unreadable-file"), ("b.yaml", "number-as-text")]


def test_a_finding_lies_in_the_base_that_holds_the_key(monkeypatch):
    write(openpcdet(LR="3e-3"), "tools/cfgs/base/common.yaml")
    write("_BASE_CONFIG_: cfgs/base/common.yaml\n", "tools/cfgs/models/child.yaml")
    for folder, config, base in [
        (".", "tools/cfgs/models/child.yaml", "tools/cfgs/base/common.yaml"),
        ("tools/cfgs", "models/child.yaml", "base/common.yaml"),
    ]:
        monkeypatch.chdir(folder)
        assert [(f["file"], f["line"]) for f in findings(config) if f["crash"]] == [(base, 9)]


def test_a_base_in_a_folder_is_not_blamed_for_what_its_children_supply():
    write(openpcdet(LR=None), "cfgs/base.yaml")
    write("_BASE_CONFIG_: cfgs/base.yaml\nOPTIMIZATION: {LR: 0.1}\n", "cfgs/child.yaml")
    assert cli("audit").exit_code == 0


def test_a_base_of_a_base_is_reported():
    write("_BASE_CONFIG_: cfgs/other.yaml\n" + openpcdet(), "cfgs/base.yaml")
    found = findings(write("_BASE_CONFIG_: cfgs/base.yaml\n", "cfgs/child.yaml"))
    assert [(f["file"], f["line"]) for f in found if f["rule"] == "base-of-base"] == [
        ("cfgs/base.yaml", 1)
    ]


def test_a_config_copied_away_from_its_base_is_no_error():
    text = openpcdet().replace("DATASET: KittiDataset", "_BASE_CONFIG_: cfgs/data/kitti.yaml")
    assert cli("audit", write(text)).exit_code == 0
    assert rules_by_key("config.yaml")["DATA_CONFIG._BASE_CONFIG_"] == "base-not-found"
    write("", "cfgs/data/other.yaml")
    assert cli("audit", write(text, "cfgs/config.yaml")).exit_code == 1


@pytest.mark.parametrize(
    ("text", "options", "expected"),
    [
        (openpcdet(DIV_FACTOR="010"), "", {"OPTIMIZATION.DIV_FACTOR": "octal-number"}),
        (openpcdet(DIV_FACTOR=-10), "", {"OPTIMIZATION.DIV_FACTOR": "rate-not-positive"}),
        (dota(momentum=9), "", {"TRAIN.momentum": "momentum-too-high"}),
    ],
)
def test_the_right_key_is_blamed(text, options, expected):
    assert rules_by_key(write(text), "--ignore", "unused-key", *options.split()) == expected


def test_a_section_over_a_bases_value_crashes():
    write("DATA_PATH: data", "base.yaml")
    text = openpcdet().replace(
        "DATASET: KittiDataset", "{_BASE_CONFIG_: base.yaml, DATA_PATH: {a: 1}}"
    )
    assert [f["key"] for f in findings(write(text)) if f["crash"]] == ["DATA_CONFIG.DATA_PATH"]


def test_the_github_format_escapes_file_names_and_line_ends():
    config = write(openpcdet(LR="3e-3"), "a,b::100%.yaml")
    (line,) = cli(
        "audit", config, "--format", "github", "--select", "number-as-text"
    ).stdout.splitlines()
    place = "::error file=a%2Cb%3A%3A100%25.yaml,line=9,col=3,title=lrviz (number-as-text)::"
    assert line.startswith(place + "LR is read as text")
    assert "%0Ahelp: write 3.0e-3" in line


def as_sarif_object(kind, data):
    """Microsoft's classes are generated from the schema: unknown or missing properties raise."""
    children = {
        "runs": "Run",
        "tool": "Tool",
        "driver": "ToolComponent",
        "rules": "ReportingDescriptor",
        "shortDescription": "MultiformatMessageString",
        "fullDescription": "MultiformatMessageString",
        "help": "MultiformatMessageString",
        "results": "Result",
        "message": "Message",
        "locations": "Location",
        "physicalLocation": "PhysicalLocation",
        "artifactLocation": "ArtifactLocation",
        "region": "Region",
    }
    if isinstance(data, list):
        return [as_sarif_object(kind, item) for item in data]
    cls = getattr(sarif_om, kind)
    names = {field.metadata["schema_property_name"]: field.name for field in attr.fields(cls)}
    return cls(
        **{
            names[k]: as_sarif_object(children[k], v) if k in children else v
            for k, v in data.items()
        }
    )


def test_the_sarif_format_fits_the_schema_and_lists_its_rules():
    result = cli("audit", write(openpcdet(LR="3e-3"), "my cfg.yaml"), "--format", "sarif")
    log = as_sarif_object("SarifLog", json.loads(result.stdout))
    (run,) = log.runs
    first = run.results[0]
    place = first.locations[0].physical_location
    assert (log.version, first.rule_id, first.level) == ("2.1.0", "number-as-text", "error")
    assert (place.artifact_location.uri, place.region.start_line) == ("my%20cfg.yaml", 9)
    assert {found.rule_id for found in run.results} == {rule.id for rule in run.tool.driver.rules}


@pytest.mark.parametrize(
    ("args", "uri"),
    [
        (("b.yaml", "--set", "OPTIMIZATION.LR=abc"), "b.yaml"),
        (("absent.yaml",), "absent.yaml"),
        (("empty",), "empty"),
    ],
)
def test_sarif_has_what_github_requires(args, uri):
    write(openpcdet(), "b.yaml")
    Path("empty").mkdir()
    path, *options = args
    (run,) = json.loads(cli("audit", Path(path).absolute(), *options, "--format", "sarif").stdout)[
        "runs"
    ]
    places = [found["locations"][0]["physicalLocation"] for found in run["results"]]
    assert {place["artifactLocation"]["uri"] for place in places} == {uri}
    assert all(place["region"]["startLine"] >= 1 for place in places)
    for rule in run["tool"]["driver"]["rules"]:
        assert rule["help"]["text"]
        assert 0 < len(rule["fullDescription"]["text"]) <= 1024


def test_a_finding_in_a_base_that_is_included_twice_is_said_once():
    write("DATASET: KittiDataset\nDATA_PATH: a\nDATA_PATH: b\n_BASE_CONFIG_: c.yaml\n", "base.yaml")
    text = openpcdet().replace("DATASET: KittiDataset", "_BASE_CONFIG_: base.yaml")
    config = write(text + "DATA_CONFIG_TAR:\n  _BASE_CONFIG_: ./base.yaml\n")
    in_base = [f["rule"] for f in findings(config) if f["file"] == "base.yaml"]
    assert in_base == ["duplicate-key", "base-of-base"]
    assert cli("plot", config, "--samples", 10, "--no-file").stdout.count("[base-of-base]") == 1


def test_the_pre_commit_hook_stops_a_crash_and_lets_other_yaml_pass():
    (hook,) = yaml.safe_load((ROOT / ".pre-commit-hooks.yaml").read_text())
    _, *args = hook["entry"].split()
    assert hook["pass_filenames"] is False
    write("on: push", "workflow.yaml")
    assert cli(*args).exit_code == 2  # a hook that guards nothing must not look as if it did
    write(dota())
    assert cli(*args).exit_code == 0
    write(dota(lr_step=45))
    assert cli(*args).exit_code == 1
