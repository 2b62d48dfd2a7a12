"""PointRCNN's schedule, from the formula that its optimizer's keys give."""

from lrviz.schedule import WARM_UP, Cosine, Curve, Epochs, Goal, Phase, Schedule
from lrviz.trainers.common import Length, Resume
from lrviz.trainers.common.curve.formula import OPEN, Formula, Timeline


def build(formula: Formula, length: Length, resume: Resume[Formula] | None) -> Schedule:
    start = resume.start() if resume else 0
    epochs = resume.epochs(length.per_epoch, start) if resume else Epochs(length.per_epoch)
    return formula.schedule(Timeline(epochs, length.epochs, length.total, start))


def add_warmup(steps: Formula, epochs: int, low: float) -> Formula:
    """Replace the first epochs of a step decay by a cosine that rises from `low`."""

    def rates(timeline: Timeline) -> list[Phase]:
        lr, warm = steps.kept["LR"], max(0, timeline.epochs.start_of(epochs))
        ramp, keys = Cosine(low, lr, 0, epochs * timeline.epochs.length), "WARMUP_MIN, WARMUP_EPOCH"
        warmup = Phase(WARM_UP, 0, warm, ramp, keys, "= WARMUP_MIN", Goal("LR", lr))
        return [warmup, *Curve.of(steps.rates(timeline), warm, OPEN).phases]

    return steps._replace(rates=rates)
