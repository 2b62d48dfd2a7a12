"""Reads files in a child process with bounded memory and time.

A few damaged bytes can make the unpickler ask for gigabytes, overflow its stack or hash for
ever. The child also ends without freeing millions of objects, which saves much of the time.
"""

from __future__ import annotations

import faulthandler
import gc
import os
import pickle
import signal
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import IO, Any, NoReturn, TypeVar

from lrviz import limits
from lrviz.errors import LrvizError, MalformedError

T = TypeVar("T")
Load = Callable[[IO[bytes]], Any]


def read_confined(paths: Sequence[Path], load: Load, digest: Callable[[Any], T]) -> Iterator[T]:
    """For each file, `digest` of what `load` makes of it."""
    for path, answer in zip(paths, _answers(paths, load, digest), strict=False):
        if isinstance(answer, LrvizError):
            raise answer
        if answer is _DIED:
            raise LrvizError(f"{path} could not be read within lrviz's limits of time and memory")
        yield answer


_DIED = object()


def _answers(paths: Sequence[Path], load: Load, digest: Callable[[Any], Any]) -> Iterator[Any]:
    if not hasattr(os, "fork"):
        yield from (_answer(path, load, digest) for path in paths)
        return
    reading, writing = os.pipe()
    child = os.fork()
    if not child:
        _serve(writing, paths, load, digest)
    os.close(writing)
    try:
        with open(reading, "rb") as pipe, suppress(EOFError, pickle.UnpicklingError):
            while True:
                yield pickle.load(pipe)  # written by the child, of stand-ins only
        yield _DIED
    finally:
        os.kill(child, signal.SIGKILL)
        os.waitpid(child, 0)


def _serve(pipe: int, paths: Sequence[Path], load: Load, digest: Callable[[Any], Any]) -> NoReturn:
    try:
        gc.disable()
        faulthandler.disable()
        sys.stderr = None  # the unpickler can print complaints of its own
        signal.signal(signal.SIGPROF, signal.SIG_DFL)
        with open(pipe, "wb") as answers:
            for path in paths:
                kept: list[Any] = []  # so that the answer does not wait for the freeing
                _confine(_size(path))
                pickle.dump(_answer(path, load, digest, kept.append), answers)
                answers.flush()
    finally:
        os._exit(0)


def _size(path: Path) -> int:
    return os.path.getsize(path) if os.path.isfile(path) else 0


def _memory_for(size: int) -> int:
    """Far more than a sound file of this size needs, up to the limit."""
    return min(limits.PICKLE_MEMORY, 100_000_000 + 100 * size)


def _confine(size: int) -> None:
    import resource

    signal.setitimer(signal.ITIMER_PROF, limits.PICKLE_SECONDS * _memory_for(size) / 1e9)
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    with suppress(OSError, ValueError):  # Linux alone has both
        used = int(Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize()
        hard = resource.getrlimit(resource.RLIMIT_AS)[1]
        resource.setrlimit(resource.RLIMIT_AS, (used + _memory_for(size), hard))


def _answer(
    path: Path, load: Load, digest: Callable[[Any], Any], keep: Callable[[Any], object] = id
) -> Any:
    damaged = MalformedError(f"{path} is damaged or only partly written")
    if os.path.exists(path) and not os.path.isfile(path):
        return MalformedError(f"{path} is not a file")
    try:
        with open(path, "rb") as file:
            keep(contents := load(file))
    except MemoryError:
        if _memory_for(_size(path)) < limits.PICKLE_MEMORY:
            return damaged
        return LrvizError(f"{path} is damaged, or needs more than lrviz's limit of 2 GB to read")
    except (FileNotFoundError, PermissionError) as error:
        return MalformedError(f"cannot read {path}: {error.strerror}")
    except Exception:  # the unpickler raises every kind
        return damaged
    try:
        return digest(contents)
    except LrvizError as error:
        return error
    except Exception:
        return LrvizError(f"{path} does not hold what the trainer writes there")
