"""Rows for `audit`."""

import shutil
from collections.abc import Iterator
from itertools import cycle, islice
from pathlib import Path

from work import Bench, Command, Row, api, lrviz


def rows(bench: Bench) -> Iterator[Row]:
    configs, one = bench.configs, bench.pointpillar
    yamllint = bench.peer("yamllint", configs)
    yield Row("Audit of 67 configs", lrviz("audit", configs), "yamllint", yamllint, 1 / 10)
    yield Row(
        "Audit of one config", lrviz("audit", one), "yamllint", bench.peer("yamllint", one), 1.1
    )
    if bench.checkout:
        ours = lrviz("audit", bench.checkout)
        yield Row("Audit with the checkout read", ours, "yamllint, configs alone", yamllint, 1)
    if bench.research:
        python = bench.research / "configs"
        work = f"Audit of a checkout of {len(list(python.rglob('*.py')))} Python configs"
        loading = bench.script("load_configs", python)
        yield Row(work, lrviz("audit", bench.research), "`Config.fromfile`", loading, 1 / 10)

    def copy_configs() -> None:
        for size in (1000, 10_000):
            _write_copies(configs, bench.folder / f"copies_{size}/cfgs", size)

    for format in ("text", "sarif"):
        few, many = (lrviz("audit", f"copies_{n}", "--format", format) for n in (1000, 10_000))
        work = f"Audit of 10,000 configs as {format}"
        yield Row(work, many, "itself on 1,000", few, 10, megabytes=150, prepare=copy_configs)

    def prune_repeated_key(size: int) -> Command:
        # --prune searches the working folder for configs that inherit, so it gets an empty one.
        folder = bench.folder / f"repeated_{size}"
        folder.mkdir()
        (folder / "model.yaml").write_text(one.read_text() + "\n" + "    LR_DECAY: 0.1\n" * size)
        return ("env", "-C", str(folder), *lrviz("audit", "model.yaml", "--prune", "--diff"))

    few = prune_repeated_key(1000)
    many = prune_repeated_key(10_000)
    yield Row("`--prune --diff`, a key 10,000 times", many, "itself at 1,000", few, 10)

    for format in ("json", "github", "sarif"):
        yield Row(f"Audit of 67 configs as {format}", lrviz("audit", configs, "--format", format))
    named = sorted(configs.rglob("*.yaml"))
    yield Row(
        "Audit of 67 configs with `--prune --diff`", lrviz("audit", *named, "--prune", "--diff")
    )
    yield Row("Python API: audit of 67 configs", api(f"lrviz.audit({str(configs)!r})"))


def _write_copies(configs: Path, folder: Path, size: int) -> None:
    """The shipped models in turn, no two with the same bytes, on the shipped bases."""
    shutil.copytree(configs / "dataset_configs", folder / "dataset_configs")
    texts = [path.read_text() for path in sorted(configs.glob("*_models/*.yaml"))]
    for index, text in enumerate(islice(cycle(texts), size)):
        path = folder / f"experiment_{index // 100}/{index}.yaml"
        path.parent.mkdir(exist_ok=True)
        path.write_text(f"# Experiment {index}\n{text}")
