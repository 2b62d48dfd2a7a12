"""What all trainers are built from: the options, the reading of keys, the run, the shared rules."""

from lrviz.findings import Finding, apply_rules
from lrviz.trainers.common import key_rules, resume_rules, schedule_rules, value_rules
from lrviz.trainers.common.facts import (
    Ignored,
    Milestones,
    Remark,
    Stranger,
    Term,
    Warmup,
    nearest,
)
from lrviz.trainers.common.options import Options
from lrviz.trainers.common.run import History, Run, Trainer

SHARED_RULES = (*value_rules.RULES, *key_rules.RULES, *schedule_rules.RULES, *resume_rules.RULES)


def check(run: Run) -> list[Finding]:
    """Everything that the rules find. Of equal findings on one key, the trainer's own is first."""
    return apply_rules((*run.trainer.rules, *SHARED_RULES), run)


__all__ = [
    "SHARED_RULES",
    "History",
    "Ignored",
    "Milestones",
    "Options",
    "Remark",
    "Run",
    "Stranger",
    "Term",
    "Trainer",
    "Warmup",
    "check",
    "nearest",
]
