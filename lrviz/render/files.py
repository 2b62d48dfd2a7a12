"""Writes that lose nothing: a file gets its whole new content, or keeps the old."""

import os
import shutil
import signal
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from io import FileIO
from pathlib import Path
from typing import BinaryIO

from lrviz.errors import LrvizError


@contextmanager
def replacing(paths: Sequence[str]) -> Iterator[list[BinaryIO]]:
    """Drafts beside the paths, which all take their places if the block ends well."""
    targets = [Path(os.path.realpath(path)) for path in paths]  # a link keeps pointing at its file
    drafts = [target.with_name(f".lrviz-{os.urandom(6).hex()}.tmp") for target in targets]

    def discard() -> None:
        for draft in filter(os.path.exists, drafts):
            draft.unlink()

    try:
        with _undone_on_failure(discard):
            with ExitStack() as stack:
                triples = zip(paths, targets, drafts, strict=True)
                yield [stack.enter_context(_opened(*triple)) for triple in triples]
            for draft, target in zip(drafts, targets, strict=True):
                if target.exists():
                    shutil.copymode(target, draft)
                draft.replace(target)
    except BrokenPipeError:
        raise
    except OSError as error:
        names = ", ".join(paths) or "the output"
        raise LrvizError(f"cannot write {names}: {error.strerror}") from None


def rewrite(path: str, changed: Callable[[bytes], bytes]) -> None:
    """Changes a file's bytes in place, so that its owner, its rights and its hard links stay."""
    try:
        with FileIO(path, "r+") as file:
            old = file.readall()
            new = changed(old)
            with _undone_on_failure(lambda: _overwrite(file, old)):
                _write_at(file, len(old), new[len(old) :])  # a full disk fails here, harmlessly
                _overwrite(file, new)
    except OSError as error:
        raise LrvizError(f"cannot write {path}: {error.strerror}") from None


def _overwrite(file: FileIO, data: bytes) -> None:
    _write_at(file, 0, data)
    file.truncate(len(data))
    os.fsync(file.fileno())


def _write_at(file: FileIO, offset: int, data: bytes) -> None:
    file.seek(offset)
    while data:
        data = data[file.write(data) :]


@contextmanager
def _undone_on_failure(undo: Callable[[], None]) -> Iterator[None]:
    """Calls `undo` on an exception, and before SIGTERM or SIGHUP ends the process."""

    def die(number: int, frame: object) -> None:
        undo()
        signal.signal(number, signal.SIG_DFL)
        signal.raise_signal(number)

    # Only the main thread may catch signals. One that nohup or the caller has set is left to them.
    ending = [each for each in signal.Signals if each.name in ("SIGTERM", "SIGHUP")]
    is_main = threading.current_thread() is threading.main_thread()
    caught = [each for each in ending if is_main and signal.getsignal(each) == signal.SIG_DFL]
    for each in caught:
        signal.signal(each, die)
    try:
        yield
    except BaseException:
        undo()
        raise
    finally:
        for each in caught:
            signal.signal(each, signal.SIG_DFL)


def _opened(name: str, target: Path, draft: Path) -> BinaryIO:
    if os.path.exists(target) and not (target.is_file() and os.access(target, os.W_OK)):
        kind = "read-only" if target.is_file() else "not a file"
        raise LrvizError(f"cannot write {name}: it is {kind}", "choose another name")
    try:
        return draft.open("xb")
    except FileNotFoundError:
        raise LrvizError(f"cannot write {name}: its folder does not exist", "create it") from None
    except OSError as error:
        remedy = "choose a folder that you can write to"
        raise LrvizError(f"cannot write {name}: {error.strerror}", remedy) from None
