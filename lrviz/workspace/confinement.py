"""Reads files in child processes with bounded memory and time.

A few damaged bytes can make the unpickler ask for gigabytes, overflow its stack or hash for
ever. The child also ends without freeing millions of objects, which saves much of the time.
"""

import faulthandler
import gc
import os
import pickle
import signal
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from itertools import cycle
from pathlib import Path
from typing import IO, Any, NoReturn, TypeVar

from lrviz import limits
from lrviz.errors import LrvizError, MalformedError

T = TypeVar("T")
Load = Callable[[IO[bytes]], Any]

_MOST_CHILDREN = 8  # a server's other cores may be training
_MEMORY_PER_BYTE = 10  # a generous estimate for a sound file


def read_confined(paths: Sequence[Path], load: Load, digest: Callable[[Any], T]) -> Iterator[T]:
    """For each file, `digest` of what `load` makes of it."""
    if not hasattr(os, "fork"):
        yield from (_digested(path, _loaded(path, load), digest) for path in paths)
        return
    children = _count_children(paths)
    with ExitStack() as stack:
        # The files are dealt out in turn, so the answers are collected in the same turn.
        shares = (paths[first::children] for first in range(children))
        pipes = [stack.enter_context(_start_child(share, load, digest)) for share in shares]
        yield from map(_received, cycle(pipes), paths)


def _count_children(paths: Sequence[Path]) -> int:
    """Give each core a child, as long as the files that are read at once fit in the memory."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    largest = max([1, *map(_measure_file, paths)])
    fitting = limits.PICKLE_MEMORY // (_MEMORY_PER_BYTE * largest)
    return min(len(paths), cores or 1, fitting or 1, _MOST_CHILDREN)


@contextmanager
def _start_child(
    paths: Sequence[Path], load: Load, digest: Callable[[Any], Any]
) -> Iterator[IO[bytes]]:
    """Start a child that reads the files, and give the pipe with its answers."""
    reading, writing = os.pipe()
    child = os.fork()
    if not child:
        os.close(reading)  # or a full pipe would keep it waiting after lrviz is killed
        _serve(writing, paths, load, digest)
    os.close(writing)
    try:
        with open(reading, "rb") as pipe:
            yield pipe
    finally:
        os.kill(child, signal.SIGKILL)
        os.waitpid(child, 0)


def _received(pipe: IO[bytes], path: Path) -> Any:
    try:
        answer = pickle.load(pipe)  # written by the child, of stand-ins only
    except (EOFError, pickle.UnpicklingError):
        answer = LrvizError(f"{path} could not be read within lrviz's limits of time and memory")
    if isinstance(answer, LrvizError):
        raise answer
    return answer


def _serve(pipe: int, paths: Sequence[Path], load: Load, digest: Callable[[Any], Any]) -> NoReturn:
    try:
        gc.disable()
        faulthandler.disable()
        sys.stderr = None  # the unpickler can print complaints of its own
        signal.signal(signal.SIGPROF, signal.SIG_DFL)
        with open(pipe, "wb") as answers:
            for path in paths:
                contents = None  # freed only now, so that the last answer did not wait for it
                _confine(_memory_for(path))
                try:
                    contents = _loaded(path, load)
                    pickle.dump(_digested(path, contents, digest), answers)
                except LrvizError as error:
                    pickle.dump(error, answers)
                answers.flush()
    finally:
        os._exit(0)


def _memory_for(path: Path) -> int:
    """Far more than a sound file of its size needs, up to the limit."""
    return min(limits.PICKLE_MEMORY, 100_000_000 + 100 * _measure_file(path))


def _measure_file(path: Path) -> int:
    return os.path.getsize(path) if os.path.isfile(path) else 0


def _confine(memory: int) -> None:
    import resource

    signal.setitimer(signal.ITIMER_PROF, limits.PICKLE_SECONDS * memory / 1e9)
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    with suppress(OSError, ValueError):  # Linux alone has both
        used = int(Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize()
        hard = resource.getrlimit(resource.RLIMIT_AS)[1]
        resource.setrlimit(resource.RLIMIT_AS, (used + memory, hard))


def _loaded(path: Path, load: Load) -> Any:
    if os.path.exists(path) and not os.path.isfile(path):
        raise MalformedError(f"{path} is not a file")
    try:
        with open(path, "rb") as file:
            return load(file)
    except (FileNotFoundError, PermissionError) as error:
        raise MalformedError(f"cannot read {path}: {error.strerror}") from None
    except Exception as error:  # the unpickler raises every kind
        is_oversized = isinstance(error, MemoryError) and _memory_for(path) == limits.PICKLE_MEMORY
    if is_oversized:
        raise LrvizError(f"{path} is damaged, or needs more than lrviz's limit of 2 GB to read")
    raise MalformedError(f"{path} is damaged or only partly written")


def _digested(path: Path, contents: Any, digest: Callable[[Any], T]) -> T:
    try:
        return digest(contents)
    except LrvizError:
        raise
    except Exception:
        raise LrvizError(f"{path} does not hold what the trainer writes there") from None
