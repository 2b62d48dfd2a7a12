"""What every topic of the benchmark is written in: rows, and the commands that they time."""

import sys
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

HERE = Path(__file__).absolute().parent
SAMPLES = HERE.parent.parent / "sample_configs"

Command = tuple[str, ...]


class Row(NamedTuple):
    """A row with a peer goes into the first table, and any other into the second."""

    work: str
    ours: Command
    peer: str = ""
    theirs: Command = ()
    most: float = 1  # the share of the peer's time that is the target
    memory: float | None = None  # and of its memory
    megabytes: float | None = None  # a target for our own
    prepare: Callable[[], object] | None = None  # writes the inputs, if the row is chosen
    by_clock: bool = False  # compare the elapsed time, for work that is shared among the cores


class Bench(NamedTuple):
    folder: Path  # where the inputs are written and the commands run
    peers: Path
    configs: Path
    checkout: Path | None
    research: Path | None

    def script(self, *args: object, file: str = "peers.py") -> Command:
        """A function of that file, run in the peers' environment."""
        return self.peer("python", HERE / file, *args)

    def peer(self, program: str, *args: object) -> Command:
        return (str(self.peers / "bin" / program), *map(str, args))

    @property
    def pointpillar(self) -> Path:
        return self.configs / "kitti_models/pointpillar.yaml"


def lrviz(*args: object) -> Command:
    return (str(Path(sys.executable).with_name("lrviz")), *map(str, args))


def api(code: str) -> Command:
    return (sys.executable, "-c", f"import lrviz; {code}")
