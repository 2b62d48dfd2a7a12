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

_MAX_CHILDREN = 8  # a server's other cores may be training
_MEMORY_PER_BYTE = 10  # a generous estimate for a sound file


def read_confined(paths: Sequence[Path], load: Load, digest: Callable[[Any], T]) -> Iterator[T]:
    """Yield `digest(load(file))` for each path in turn, computed in a child process with limits.

    Only the digest is sent back, so it should be small. Where Python cannot fork, the files are
    read in this process.
    """
    if not hasattr(os, "fork"):
        yield from (_digest_contents(path, _load_file(path, load), digest) for path in paths)
        return
    children = _count_children(paths)
    with ExitStack() as stack:
        # The files are dealt out in turn, so the answers are collected in the same turn.
        shares = (paths[first::children] for first in range(children))
        pipes = [stack.enter_context(_start_child(share, load, digest)) for share in shares]
        yield from map(_receive_answer, cycle(pipes), paths)


def _count_children(paths: Sequence[Path]) -> int:
    """Decide how many children read the files: one for each core, as far as the memory allows."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    largest = max([1, *map(_measure_file, paths)])
    fitting = limits.PICKLE_MEMORY // (_MEMORY_PER_BYTE * largest)
    return min(len(paths), cores or 1, fitting or 1, _MAX_CHILDREN)


@contextmanager
def _start_child(
    paths: Sequence[Path], load: Load, digest: Callable[[Any], Any]
) -> Iterator[IO[bytes]]:
    """Run a child that reads the files during the block, and yield the pipe with its answers."""
    read_end, write_end = os.pipe()
    child_pid = os.fork()
    if child_pid == 0:
        os.close(read_end)  # or a full pipe would keep it waiting after lrviz is killed
        _answer_and_exit(write_end, paths, load, digest)
    os.close(write_end)
    try:
        with open(read_end, "rb") as pipe:
            yield pipe
    finally:
        os.kill(child_pid, signal.SIGKILL)
        os.waitpid(child_pid, 0)


def _receive_answer(pipe: IO[bytes], path: Path) -> Any:
    """Return a child's next answer, which is on `path`. Raise if it is an error or never comes."""
    try:
        answer = pickle.load(pipe)  # written by the child, of stand-ins only
    except (EOFError, pickle.UnpicklingError):
        answer = LrvizError(f"{path} could not be read within lrviz's limits of time and memory")
    if isinstance(answer, LrvizError):
        raise answer
    return answer


def _answer_and_exit(
    pipe: int, paths: Sequence[Path], load: Load, digest: Callable[[Any], Any]
) -> NoReturn:
    """As the child process, pickle each file's digest or error into the pipe, and then exit."""
    try:
        gc.disable()
        faulthandler.disable()
        sys.stderr = None  # the unpickler can print complaints of its own
        signal.signal(signal.SIGPROF, signal.SIG_DFL)
        with open(pipe, "wb") as answers:
            for path in paths:
                contents = None  # freed only now, so that the last answer did not wait for it
                _set_limits(_choose_memory_limit(path))
                try:
                    contents = _load_file(path, load)
                    pickle.dump(_digest_contents(path, contents, digest), answers)
                except LrvizError as error:
                    pickle.dump(error, answers)
                answers.flush()
    finally:
        os._exit(0)


def _choose_memory_limit(path: Path) -> int:
    """Return the bytes allowed for reading a file: far more than a sound one needs, up to a cap."""
    return min(limits.PICKLE_MEMORY, 100_000_000 + 100 * _measure_file(path))


def _measure_file(path: Path) -> int:
    """Return a file's size in bytes, or 0 for what is no file."""
    return os.path.getsize(path) if os.path.isfile(path) else 0


def _set_limits(memory_bytes: int) -> None:
    """Let this process take only so much more memory, and CPU time in proportion to it."""
    import resource

    signal.setitimer(signal.ITIMER_PROF, limits.PICKLE_SECONDS * memory_bytes / 1e9)
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    with suppress(OSError, ValueError):  # Linux alone has both
        used_pages, *_ = Path("/proc/self/statm").read_text().split()
        used_bytes = int(used_pages) * resource.getpagesize()
        _, hard_limit = resource.getrlimit(resource.RLIMIT_AS)
        resource.setrlimit(resource.RLIMIT_AS, (used_bytes + memory_bytes, hard_limit))


def _load_file(path: Path, load: Load) -> Any:
    """Open a file and return what `load` makes of it. Any failure becomes an LrvizError."""
    if os.path.exists(path) and not os.path.isfile(path):
        raise MalformedError(f"{path} is not a file")
    try:
        with open(path, "rb") as file:
            return load(file)
    except (FileNotFoundError, PermissionError) as error:
        raise MalformedError(f"cannot read {path}: {error.strerror}") from None
    except Exception as error:  # the unpickler raises every kind
        is_out_of_memory = isinstance(error, MemoryError)
    # Only a file that was allowed all the memory may be sound and yet run out of it.
    if is_out_of_memory and _choose_memory_limit(path) == limits.PICKLE_MEMORY:
        raise LrvizError(f"{path} is damaged, or needs more than lrviz's limit of 2 GB to read")
    raise MalformedError(f"{path} is damaged or only partly written")


def _digest_contents(path: Path, contents: Any, digest: Callable[[Any], T]) -> T:
    """Return `digest(contents)`. If that fails, raise an LrvizError that names the file."""
    try:
        return digest(contents)
    except LrvizError:
        raise
    except Exception:
        raise LrvizError(f"{path} does not hold what the trainer writes there") from None
