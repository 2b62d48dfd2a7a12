"""Holds lrviz against the real MMEngine and mmcv, on random schedules and on shipped configs.

Each config is trained by the real runner. Every row must agree to 1e-9 (1e-7 is counted
apart), and lrviz must predict a crash if and only if there is one.
Exits with 1 on any disagreement.
"""

import argparse
import random
import sys
import tempfile
from collections import Counter
from functools import partial
from importlib import import_module
from pathlib import Path

import numpy as np
from packages import unpacked

import lrviz

SHIPPED = (
    ("mmrotate", "0.3.4", "mmcv"),
    ("mmrotate", "1.0.0rc1", "mmengine"),
    ("mmdet3d", "1.4.0", "mmengine"),
    ("mmyolo", "0.6.0", "mmengine"),
)
# The known faults: the configs that have one, the rule that must say so, and how many there are.
FAULTS = {
    ("mmyolo", "0.6.0"): (("ppyoloe/*cat", "schedule-misfits-run", 1),),
    ("mmdet3d", "1.4.0"): (
        ("nuimages/*20e*", "unused-key", 4),
        ("free_anchor/*regnet-1.6gf*3x*", "milestone-misplaced", 1),
        ("parta2/*80e*", "peak-ignores-lr", 1),
        ("*/*", "momentum-reaches-one", 32),
    ),
    ("mmrotate", "1.0.0rc1"): (
        ("rotated_rtmdet/*300e*hrsc*", "consumed-variable", 2),
        ("convnext/*", "unused-key", 1),
    ),
}
AGREED, CRASHED, UNSUPPORTED, WRONG = "same curve", "crash foreseen", "not simulated", "WRONG"
ROUNDED, UNCERTAIN = "same curve to 1e-7", "another curve, called not certain"
INTENDED, UNLOADED = "crash foreseen and same intended curve", "not loaded by the trainer"


def real_trainer(name):
    if name == "mmcv":
        sys.path += [
            str(unpacked(*each).parent) for each in (("mmcv", "1.7.2"), ("mmdet", "2.28.2"))
        ]
    return import_module(f"real_{name}")


def attempt(call, *args, **options):
    try:
        return call(*args, **options)
    except Exception as error:
        return error


def judge(path, rows, **options):
    """How lrviz fares on a config that gave these rows, or this error."""
    crashes = [finding for finding in lrviz.audit(path, **options) if finding.crash]
    if crashes and isinstance(rows, Exception):
        return CRASHED, ""
    if not isinstance(rows, Exception):  # nor may it foresee one when it knows less
        crashes += (f for f in lrviz.audit(path, **options | {"samples": None}) if f.crash)
    if crashes:
        return WRONG, f"it trains, but: {crashes[0].message}"
    return compare(path, rows, **options)


def compare(path, rows, **options):
    try:
        simulation = lrviz.simulate(path, **options)
    except lrviz.LrvizError as refusal:
        return UNSUPPORTED, refusal.message
    return held_against(simulation, rows)


def held_against(simulation, rows):
    if isinstance(rows, Exception):
        return WRONG, f"it crashes: {rows!r}"
    if len(rows) != simulation.iterations:
        return WRONG, f"{len(rows)} iterations, not {simulation.iterations}"
    lr, momentum, *groups = np.array(rows, float).T
    rates = [simulation.lr, *simulation.groups.values()]
    moves_decay = simulation.schedule.weight_decay is not None
    second = simulation.weight_decay if moves_decay else simulation.momentum
    # A cosine that passes a fractional turn divides by almost 0, which magnifies rounding errors.
    for verdict, tolerance in ((AGREED, 1e-9), (ROUNDED, 1e-7)):
        same = partial(np.allclose, rtol=tolerance, atol=1e-18, equal_nan=True)
        checks = {
            "lr": same(simulation.lr, lr),
            "momentum": same(second, momentum),
            "groups": all(any(same(ours, real) for ours in rates) for real in groups),
            "lr_max": same(simulation.key_points["lr_max"].lr, lr.max()),
        }
        if all(checks.values()):
            return verdict, ""
    return WRONG, f"{', '.join(name for name, agrees in checks.items() if not agrees)} differ"


def tally(title, verdicts):
    counts = Counter()
    for name, (verdict, why) in verdicts:
        counts[verdict] += 1
        if why:
            print(f"  {verdict}: {name}: {why}", flush=True)
    print(f"{title}: " + ", ".join(f"{count} {name}" for name, count in counts.most_common()))
    return counts


def random_runs(trainer, seeds, folder, maker="random_config"):
    real = real_trainer(trainer)
    for seed in seeds:
        rng, path = random.Random(seed), folder / f"{trainer}_{seed}.py"
        path.write_text(getattr(real, maker)(rng))
        sizes = {"samples": rng.randint(16, 60), "gpus": rng.choice([1, 1, 2, 4])}
        yield f"seed {seed}", judge(path, attempt(real.train, real.load(path), **sizes), **sizes)


def random_resumes(seeds, folder, maker="random_config"):
    """Each goes on from a real checkpoint, with one thing changed."""
    real = real_trainer("mmengine")
    for seed in seeds:
        rng, path = random.Random(f"resume {seed}"), folder / f"resume_{seed}.py"
        path.write_text(getattr(real, maker)(rng))
        cfg, first, sizes = real.load(path), real.load(path), {"samples": 24, "gpus": 1}
        epochs = cfg.train_cfg.get("max_epochs", 0)
        if epochs < 2:
            continue
        finished = rng.randint(1, epochs - 1)
        before = one_change(rng, cfg, {"train_cfg.max_epochs": rng.randint(finished, epochs + 3)})
        first.merge_from_dict(before)
        work_dir = str(folder / f"work_{seed}")
        if not isinstance(attempt(real.train, first, **sizes, work_dir=work_dir), Exception):
            saved = f"{work_dir}/epoch_{finished}.pth"
            rows = attempt(real.train, cfg, **sizes, work_dir=work_dir, resume=saved)
            yield f"seed {seed}", judge(path, rows, **sizes, resume_epoch=finished, before=before)


def one_change(rng, cfg, more):
    fewer = [dict(each) for each in cfg.param_scheduler[:-1]] if cfg.param_scheduler else None
    changes = {
        "train_dataloader.batch_size": rng.randint(1, 6),
        "optim_wrapper.optimizer.lr": 0.005,
        "param_scheduler": fewer,
        **more,
    }
    return dict([rng.choice(list(changes.items()))])


def random_checks(seeds, folder, maker="random_config"):
    """`lrviz check` on a real checkpoint of any kind, which one or two launches have led to."""
    real = real_trainer("mmengine")
    for seed in seeds:
        rng, path = random.Random(f"check {seed}"), folder / f"check_{seed}.py"
        path.write_text(getattr(real, maker)(rng))
        by_epoch = real.load(path).train_cfg.by_epoch and rng.random() < 0.7
        saving = {"by_epoch": by_epoch, "interval": 1 if by_epoch else 17, "save_last": False}
        saving |= rng.choice(
            [{}] * 6 + [{"save_optimizer": False}, {"save_param_scheduler": False}]
        )
        saved = None
        for launch in range(rng.randint(1, 2)):
            cfg, work_dir = real.load(path), folder / f"check_{seed}_{launch}"
            cfg.merge_from_dict(one_change(rng, cfg, {"seed": 0}))
            sizes = {"samples": 24, "gpus": rng.choice([1, 2]), "work_dir": str(work_dir)}
            attempt(real.train, cfg, **sizes, saving=saving, resume=saved)
            saved = str(rng.choice(sorted(work_dir.glob("*.pth"))[:-1] or [""]))
        if saved:
            rows = attempt(real.train, real.load(path), 24, 1, resume=saved)
            command = ["python", "tools/train.py", path, "--resume", saved]
            yield f"seed {seed}", judge_check(lrviz.check(command, samples=24), rows)


def judge_check(check, rows):
    if crash := next((finding for finding in check.findings if finding.crash), None):
        return (CRASHED, "") if isinstance(rows, Exception) else (WRONG, crash.message)
    if check.simulation is None:
        return (UNSUPPORTED, check.findings[0].message) if rows else (AGREED, "")
    verdict, why = held_against(check.simulation, rows)
    return (UNCERTAIN if verdict == WRONG and check.simulation.plan.uncertainties else verdict), why


def shipped_runs(configs, trainer):
    real = real_trainer(trainer)
    for path in sorted(configs.rglob("*.py")):
        name = path.relative_to(configs)
        # MMYOLO's configs for deployment and for test-time augmentation do not train.
        if {"_base_", "deploy"}.intersection(name.parts) or name.stem.endswith("_tta"):
            continue
        cfg = attempt(real.load, path)
        if isinstance(cfg, Exception):
            yield name, (UNLOADED, type(cfg).__name__)
            continue
        sizes = {"samples": 301, "gpus": 2}
        verdict, why = judge(path, attempt(real.train, cfg, **sizes), **sizes)
        if verdict == CRASHED and trainer == "mmengine" and (meant := real.completed(cfg)):
            verdict, why = compare(path, attempt(real.train, meant, **sizes), **sizes)
            verdict = INTENDED if verdict == AGREED else verdict
        yield name, (verdict, why)


def finds_faults(configs, faults):
    for pattern, rule, expected in faults:
        paths = [path for path in configs.glob(f"{pattern}.py") if "_base_" not in path.parts]
        found = sum(bool(lrviz.audit(path, select=[rule])) for path in paths)
        print(f"  {rule} in {pattern}: {found} configs, of {expected} known")
        yield found >= expected


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=1000, help="random configs for each trainer")
    parts = ("mmengine", "resume", "check", "mmyolo", "mmcv", "shipped")
    parser.add_argument("--only", choices=parts)
    arguments = parser.parse_args()
    seeds, passed = range(arguments.seeds), []
    with tempfile.TemporaryDirectory() as scratch:
        yolo = (seeds, Path(scratch, "mmyolo"), "random_yolo_config")
        yolo[1].mkdir()
        parts = {
            "mmengine": random_runs("mmengine", seeds, Path(scratch)),
            "resume": random_resumes(seeds, Path(scratch)),
            "check": random_checks(seeds, Path(scratch)),
            "mmyolo": random_runs("mmengine", *yolo),
            "mmyolo resume": random_resumes(*yolo),
            "mmyolo check": random_checks(*yolo),
            "mmcv": random_runs("mmcv", seeds, Path(scratch)),
        }
        for name, verdicts in parts.items():
            if arguments.only in (None, name.split()[0]):
                passed.append(not tally(f"random, {name}", verdicts)[WRONG])
    for name, version, trainer in SHIPPED if arguments.only in (None, "shipped") else ():
        configs = unpacked(name, version) / ".mim/configs"
        counts = tally(f"{name} {version}", shipped_runs(configs, trainer))
        loaded, simulated = counts.total() - counts[UNLOADED], counts[AGREED] + counts[INTENDED]
        passed.append(not counts[WRONG] and simulated >= 0.98 * loaded > 0)
        passed += finds_faults(configs, FAULTS.get((name, version), ()))
    print("passed" if all(passed) else "FAILED")
    return int(not all(passed))


if __name__ == "__main__":
    sys.exit(main())
