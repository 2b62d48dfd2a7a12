"""Every remedy that is a Proposal is applied: its finding goes, and no new error comes."""

import json
import shlex

import pytest
from support import DATA, dota, openpcdet, write

import lrviz
from lrviz.catalog import list_manuals
from lrviz.cli.audit import audit
from lrviz.config import read_document
from lrviz.trainers import plan_of
from lrviz.trainers.common import Options, list_findings

SIZE = ["--samples", "3712"]
RESUMED = [*SIZE, "--resume-epoch", "37"]
OLD = ["--trainer-version", "0.5.2"]
SECOND_STAGE = {"END2END": "false", "BATCH_IMAGES": 2, "top": "dataset: {proposal: rpn}\n"}
POINTRCNN = "TRAIN: {PCT_START: 0.4, BNM_CLIP: 0.01, "
SHORT = [*SIZE, "--batch-size", "4", "--epochs", "2"]
LAUNCHES = [
    *(
        ({f"config.{'py' if s.language == 'python' else 'yaml'}": s.text}, shlex.split(s.options))
        for manual in list_manuals()
        for s in manual.samples
        if s.kind == "Example" and manual.id != "unreadable-file"
    ),
    *(
        ({case["config"]: "", **case["files"]}, case["args"])
        for path in sorted((DATA / "cases").glob("*.jsonl"))
        for case in map(json.loads, path.read_text(encoding="utf-8").splitlines())
    ),
    ({"c.yaml": openpcdet()}, [*RESUMED, "--gpus", "2", "--before", "gpus=4"]),
    ({"c.yaml": openpcdet()}, [*RESUMED, "--before", "epochs=37"]),
    ({"c.yaml": openpcdet()}, [*RESUMED, "--before", "epochs=50"]),
    ({"c.yaml": openpcdet()}, [*RESUMED, "--before", "PCT_START=0.1"]),
    ({"c.yaml": openpcdet(OPTIMIZER="sgd", DECAY_STEP_LIST=[8, 11])}, [*SIZE, *OLD]),
    ({"c.yaml": openpcdet()}, [*SIZE, "--gpus", "3", "--batch-size", "8"]),
    ({"c.yaml": openpcdet()}, [*RESUMED, "--gpus", "3", "--before", "gpus=8"]),
    ({"c.yaml": openpcdet(DIV_FACTOR=0.1)}, SIZE),
    ({"c.yaml": f"{POINTRCNN}OPTIMIZER: adam_onecycle, DIV_FACTOR: 0.1}}"}, SHORT),
    ({"c.yaml": f"{POINTRCNN}DECAY_STEP_LIST: [35, 45]}}"}, SHORT),
    ({"c.yaml": dota(lr_step="'0,45'")}, SIZE),
    ({"c.yaml": dota(lr_step="'0.002,45'")}, SIZE),
    ({"c.yaml": dota(**SECOND_STAGE)}, SIZE),
    ({"c.yaml": dota(warmup="false")}, ["--samples", "23", "--gpus", "4"]),
    ({"c.yaml": dota(warmup="false", end_epoch=1)}, ["--samples", "2"]),
]


def plan_for(files, args):
    names = [write(text, name) for name, text in files.items()]
    given = audit.make_context("audit", list(args)).params
    options = Options(**{k: v for k, v in given.items() if k in Options.__dataclass_fields__})
    return plan_of(read_document(names[0]), options)


def errors(findings):
    return {(finding.rule, finding.key) for finding in findings if finding.severity == "error"}


def test_each_proposal_removes_its_finding_and_adds_no_error(tmp_path, monkeypatch):
    tested_rules = set()
    failures = []
    for number, (files, args) in enumerate(LAUNCHES):
        (tmp_path / str(number)).mkdir()
        monkeypatch.chdir(tmp_path / str(number))
        plan = plan_for(files, args)
        before = list_findings(plan)
        for finding in before:
            if not finding.proposal:
                continue
            after = list_findings(plan.apply_proposal(finding.proposal))
            remains = (finding.rule, finding.key) in {(other.rule, other.key) for other in after}
            # A fault that stopped the reading may have hidden others.
            new_errors = errors(after) - errors(before) if plan.schedule else set()
            if remains or new_errors:
                failures.append((finding.message, finding.proposal, new_errors))
            tested_rules.add(finding.rule)
    assert failures == []
    assert {"decays-too-early", "resume-changes-schedule", "warmup-covers-run"} <= tested_rules


def only_finding(rule, config, **options):
    """Audit a config's text, and return its one finding of this rule."""
    findings = lrviz.audit(write(config), **options)
    (finding,) = (finding for finding in findings if finding.rule == rule)
    return finding


def test_fewer_gpus_get_the_batch_that_continues_the_curve():
    options = {"samples": 3712, "gpus": 2, "resume_epoch": 37, "before": {"gpus": 4}}
    finding = only_finding("resume-changes-schedule", openpcdet(), **options)
    assert finding.proposal.options == {"batch_size": 4 * 5}


def test_more_epochs_after_a_finished_run_start_from_its_weights():
    options = {"samples": 3712, "resume_epoch": 80, "before": {"epochs": 80}}
    finding = only_finding("resume-changes-schedule", openpcdet(), **options)
    assert finding.proposal.starts_new_schedule
    assert finding.proposal.options == {"epochs": 20}
    assert "--pretrained_model" in finding.help
    assert "--extra_tag" in finding.help


@pytest.mark.parametrize(
    ("options", "advice"),
    [
        ({"epochs": 120}, "--before epochs=100"),
        ({"batch_size": 10}, "--before batch-size=5"),
        ({"set": {"LR": 0.01}}, "--before OPTIMIZATION.LR=0.003"),
    ],
)
def test_a_resume_whose_option_differs_from_the_file_asks_for_before(options, advice):
    finding = only_finding(
        "first-launch-assumed", openpcdet(), samples=3712, resume_epoch=60, **options
    )
    assert finding.severity == "warning"
    assert advice in finding.help


def test_a_plain_resume_states_its_assumption():
    assert (
        only_finding("first-launch-assumed", openpcdet(), samples=3712, resume_epoch=60).severity
        == "note"
    )


@pytest.mark.parametrize(
    ("written", "options", "steps"),
    [
        ({"lr_step": "'8,11'", "end_epoch": 12}, {"epochs": 75}, "50,69"),
        ({"lr_step": "'16,22'", "end_epoch": 120}, {}, "80,110"),
        ({"lr_step": "'45,52'", "end_epoch": 60}, {"epochs": 120}, "90,104"),
    ],
)
def test_a_stretched_schedule_gets_its_shares_back(written, options, steps):
    finding = only_finding("decays-too-early", dota(**written), **options)
    assert finding.proposal.keys == {"TRAIN.lr_step": steps}


def test_a_floor_that_holds_the_rate_up_is_no_early_decay():
    config = write(openpcdet(OPTIMIZER="sgd", DECAY_STEP_LIST=[8, 11], LR_CLIP=0.001))
    assert "decays-too-early" not in {finding.rule for finding in lrviz.audit(config, samples=99)}


@pytest.mark.parametrize(("iterations", "is_found"), [(200, False), (201, True)])
def test_a_warmup_is_reported_only_over_a_third_of_the_run(iterations, is_found):
    config = write(openpcdet(OPTIMIZER="adam_cosineanneal", WARMUP_ITER=iterations, NUM_EPOCHS=6))
    rules = {finding.rule for finding in lrviz.audit(config, samples=500)}
    assert ("warmup-covers-run" in rules) == is_found


def test_gpus_that_cannot_share_the_first_batch_are_told_how_many_can():
    options = {"samples": 3712, "gpus": 3, "resume_epoch": 37, "before": {"gpus": 8}}
    finding = only_finding("resume-changes-schedule", openpcdet(), **options)
    assert finding.proposal.options == {"gpus": 2, "batch_size": 8 * 5}


def test_the_remedy_for_a_small_divisor_proposes_a_divisor_and_not_a_rate():
    finding = only_finding("warmup-above-rate", openpcdet(DIV_FACTOR=0.1))
    assert finding.help.endswith("set DIV_FACTOR to 10.0")


def test_no_optimizer_that_crashes_is_suggested():
    config = openpcdet(OPTIMIZER="Adam")
    assert only_finding("unknown-optimizer", config).help.startswith("use adam_onecycle")
    assert (
        only_finding("unknown-optimizer", config, trainer_version="0.5.2").help
        == "did you mean adam?"
    )


@pytest.mark.parametrize(
    ("written", "steps"), [({"lr_step": "'0,45'"}, "45"), (SECOND_STAGE, "22.5,26")]
)
def test_misplaced_milestones_get_their_numbers(written, steps):
    finding = only_finding("milestone-misplaced", dota(**written), samples=1000)
    assert finding.proposal.keys == {"TRAIN.lr_step": steps}


def test_a_checkpoint_that_was_copied_to_number_zero_is_no_crash():
    config = dota(RESUME="true", model_prefix="net", top="output_path: out\n")
    assert only_finding("wrong-starting-point", config).crash
    write("weights", "out/config/2007_trainval/net-0000.params")
    assert errors(lrviz.audit(write(config))) == set()


def test_a_key_that_an_option_replaces_is_not_set_in_silence():
    finding = only_finding("unused-option", openpcdet(), epochs=10, set={"NUM_EPOCHS": 5})
    assert (finding.severity, "--epochs" in finding.message) == ("warning", True)


def test_a_resume_without_its_warmup_draws_no_warning():
    found = lrviz.audit(write(dota(warmup="false")), samples=1000, resume_epoch=20)
    assert {finding.severity for finding in found} == {"note"}


def test_a_rate_that_the_launch_has_scaled_is_not_scaled_again():
    config = write(
        "train_dataloader = dict(batch_size=2)\n"
        "train_cfg = dict(by_epoch=True, max_epochs=12)\n"
        "optim_wrapper = dict(optimizer=dict(type='SGD', lr=0.02))\n",
        "net_8xb2.py",
    )
    (finding,) = lrviz.audit(config, samples=1000, gpus=2)
    assert finding.proposal.keys == {"optim_wrapper.optimizer.lr": 0.005}
    assert lrviz.audit(config, samples=1000, gpus=2, set=finding.proposal.keys) == []


def test_a_resumed_cycle_does_not_end_by_its_own_low_lr():
    resumed = lrviz.simulate(write(openpcdet()), samples=3712, resume_epoch=60)
    assert "LR / DIV_FACTOR / 1e4" in resumed.key_points["lr_end"].origin
