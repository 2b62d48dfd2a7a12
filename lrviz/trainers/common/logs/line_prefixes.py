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
_LOGGER_LINE = re.compile(r"\d\d:\d\d:\d\d\b.{0,30}\bINFO\b")

# A process's number under srun, torchrun and mpirun. A task of srun can hold several of torchrun.
Rank = tuple[int, ...]
_FIRST_RANK: Rank = (0, 0, 0)


def strip_prefixes(blocks: Iterable[list[str]]) -> Iterator[tuple[int, str]]:
    """Yield each line of the blocks with its number, and without what a launcher put before it.

    Where lines name their process, those of all but the one that logs are left out.
    """
    number = 0
    logging_rank = None
    for lines in blocks:
        for line in lines:
            number += 1
            prefix = _PREFIX.match(line)
            if not prefix:
                yield number, line
                continue
            rank = _read_rank(prefix)
            if rank and not logging_rank:
                logging_rank = _find_logging_rank(lines)
            if rank in (None, logging_rank):
                yield number, line[prefix.end() :]


def _read_rank(prefix: re.Match[str]) -> Rank | None:
    """Return the process that a line's prefix names, or None if it names none."""
    numbers = prefix.group("task", "rank", "mpi")
    return tuple(int(number or 0) for number in numbers) if any(numbers) else None


def _find_logging_rank(lines: Iterable[str]) -> Rank:
    """Find the lowest rank that has written one of the logger's INFO lines.

    The other ranks repeat it, or break into its config with warnings.
    """
    ranks = []
    for line in filter(_LOGGER_LINE.search, lines):
        prefix = _PREFIX.match(line)
        rank = _read_rank(prefix) if prefix else None
        if rank:
            ranks.append(rank)
    return min(ranks, default=_FIRST_RANK)
