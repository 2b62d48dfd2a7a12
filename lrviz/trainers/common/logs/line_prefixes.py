"""What launchers and containers put before each line of a log."""

import re
from collections.abc import Iterable, Iterator

# No line of a logged config begins so: those in brackets are indented by four or more.
_PREFIX = re.compile(
    r"""(?:
      \ {0,3}(?P<task>\d{1,4}):(?:\ |$)                              # srun -l
    | \[(?:rank|default)(?P<rank>\d{1,5})\]:\ ?                      # torchrun
    | \[\d+,(?:mpirank:)?(?P<mpi>\d{1,5})[^]]{0,80}\]<std\w+>:\ ?    # mpirun
    | [a-z][a-z.-]{2,40}\d{1,5}:(?:\ |$)                             # pdsh
    | (?:\d{1,3}\.){3}\d{1,3}:(?:\ |$)                                # pdsh, by address
    | \([\w.]{0,80}\ ?pid=[^)]{1,80}\)\ ?                             # Ray
    | [a-z][\w.-]{0,80}\ {1,80}\|(?:\ |$)                            # docker compose
    | \[pod/\S{1,200}\]\ ?                                           # kubectl
    | \d{4}-\d\d-\d\dT[\d:.+-]{8,30}Z?\ ?(?:std\w+\ [FP]\ ?)?        # --timestamps
    | [A-Z][a-z]{2}\ [ \d]\d\ [\d:]{8}\ \S{1,80}\ \S{1,80}\]:\ ?     # journalctl
    ){1,3}""",
    re.VERBOSE,
)
_RECORD = re.compile(r"\d\d:\d\d:\d\d\b.{0,30}\bINFO\b")


def unprefixed(stretches: Iterable[list[str]]) -> Iterator[tuple[int, str]]:
    """Each line with its number. Where lines name their rank, only those of the one that logs."""
    number, keeper = 0, None
    for lines in stretches:
        for line in lines:
            number += 1
            if not (prefix := _PREFIX.match(line)):
                yield number, line
                continue
            if (rank := _rank(prefix)) and not keeper:
                keeper = _keeper(lines)
            if rank in (None, keeper):
                yield number, line[prefix.end() :]


def _rank(prefix: re.Match[str]) -> tuple[int, ...] | None:
    """A task of srun can hold several ranks of torchrun."""
    numbers = prefix.group("task", "rank", "mpi")
    return tuple(int(number or 0) for number in numbers) if any(numbers) else None


def _keeper(lines: Iterable[str]) -> tuple[int, ...]:
    """The lowest rank that logs. The others repeat it, or break into its config with warnings."""
    prefixes = (_PREFIX.match(line) for line in lines if _RECORD.search(line))
    return min(filter(None, map(_rank, filter(None, prefixes))), default=(0, 0, 0))
