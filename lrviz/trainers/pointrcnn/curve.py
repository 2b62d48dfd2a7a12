"""PointRCNN's schedule, from the formula that its optimizer's keys give."""

from lrviz.schedule import WARM_UP, Cosine, Curve, Epochs, Goal, Phase, Schedule
from lrviz.trainers.common import Length, Resume
from lrviz.trainers.common.curve.formula import OPEN, Formula, Timeline


def build(formula: Formula, length: Length, resume: Resume[Formula] | None) -> Schedule:
    """Make the curves of one launch. A resumed one starts at its checkpoint's iteration."""
    start = resume.start() if resume else 0
    epochs = resume.epochs(length.per_epoch, start) if resume else Epochs(length.per_epoch)
    timeline = Timeline(epochs=epochs, epoch_count=length.epochs, total=length.total, start=start)
    return formula.schedule(timeline)


def add_warmup(step_decay: Formula, epochs: int, first_rate: float) -> Formula:
    """Replace the first `epochs` of a step decay by a cosine that rises from `first_rate` to LR."""

    def make_phases(timeline: Timeline) -> list[Phase]:
        lr = step_decay.kept["LR"]
        stop = max(0, timeline.epochs.start_of(epochs))
        ramp = Cosine(first_rate, lr, 0, epochs * timeline.epochs.length)
        keys = "WARMUP_MIN, WARMUP_EPOCH"
        warmup = Phase(WARM_UP, 0, stop, ramp, keys=keys, first="= WARMUP_MIN", last=Goal("LR", lr))
        after_warmup = Curve.of(step_decay.rates(timeline), stop, OPEN)
        return [warmup, *after_warmup.phases]

    return step_decay._replace(rates=make_phases)
