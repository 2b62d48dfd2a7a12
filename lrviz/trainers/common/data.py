"""What the datasets of several trainers do in the same way."""

from collections.abc import Collection


def balanced_length(frames_by_class: Collection[int], names: int = 0) -> int:
    """The length after class-balanced resampling, in the trainers' order of arithmetic.

    `names` is the length of the list of classes, where that may name one twice.
    """
    total, share = sum(frames_by_class), 1.0 / (names or len(frames_by_class))
    return sum(int(frames * (share / (frames / total))) for frames in frames_by_class)
