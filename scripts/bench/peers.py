"""The peers that are plain scripts, and the writer of the event file. Runs in their environment.

usage: python peers.py NAME ARGUMENT...
"""

import contextlib
import math
import sys


def one_cycle(t, total):
    peak = int(0.4 * total)
    share = t / peak if t < peak else (t - peak) / (total - peak)
    wave = (1 + math.cos(math.pi * share)) / 2
    if t < peak:
        return 0.003 + (0.0003 - 0.003) * wave, 0.85 + 0.1 * wave
    return 3e-8 + (0.003 - 3e-8) * wave, 0.95 - 0.1 * wave


def without_torchvision(script, *arguments):
    """Runs a script that would import torchvision only because another peer has installed it."""
    import runpy

    sys.modules["torchvision"] = None
    sys.argv = [script, *arguments]
    runpy.run_path(script, run_name="__main__")


def bare_figure(total):
    import matplotlib

    matplotlib.use("Agg")
    import matplotlib.pyplot as plt
    import numpy as np

    t = np.arange(int(total))
    figure, (upper, lower) = plt.subplots(2, sharex=True, figsize=(10, 6))
    upper.plot(t, 1 - np.cos(2 * np.pi * t / len(t)))
    lower.plot(t, np.cos(2 * np.pi * t / len(t)))
    figure.savefig("bare.png", dpi=100)


def csv_loop(total):
    import csv

    total = int(total)
    with open("loop.csv", "w", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(["iteration", "epoch", "lr", "momentum"])
        for t in range(total):
            writer.writerow((t, t * 80 // total, *one_cycle(t, total)))


def load_configs(folder):
    from pathlib import Path

    from mmengine import Config

    for path in Path(folder).rglob("*.py"):
        # A research checkout has a few that need its own packages, or are broken.
        with contextlib.suppress(Exception):
            Config.fromfile(path, import_custom_modules=False)


def load_events(folder):
    from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

    EventAccumulator(folder, size_guidance={"scalars": 0}).Reload()


def write_events(folder, total):
    """Four events an iteration, in the order that OpenPCDet's loop writes them."""
    from torch.utils.tensorboard import SummaryWriter

    total = int(total)
    with SummaryWriter(folder, max_queue=10_000) as writer:
        for t in range(total):
            lr, _ = one_cycle(t, total)
            writer.add_scalar("meta_data/learning_rate", lr, t)
            writer.add_scalar("train/loss", 1 / (t + 1), t + 1)
            writer.add_scalar("meta_data/learning_rate", lr, t + 1)
            writer.add_scalar("train/loss_rpn", 1 / (t + 2), t + 1)


globals()[sys.argv[1]](*sys.argv[2:])
