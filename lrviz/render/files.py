"""The one way to write a file: it gets its whole new content, or keeps the old."""

import os
import shutil
import signal
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from lrviz.errors import LrvizError


class OwnerError(LrvizError):
    """A new file cannot be given the owner of the one that it would replace."""


@contextmanager
def replacing(paths: Sequence[str], *, must_keep_owner: bool = False) -> Iterator[list[BinaryIO]]:
    """Open a draft beside each path, and rename them all if the block ends well.

    A draft gets the mode of the file that it replaces, and its owner where the system allows that.
    With `must_keep_owner`, raise OwnerError where it does not.
    """
    targets = [Path(os.path.realpath(path)) for path in paths]  # a link keeps pointing at its file
    drafts = [target.with_name(f".lrviz-{os.urandom(6).hex()}.tmp") for target in targets]

    def discard_drafts() -> None:
        for draft in filter(os.path.exists, drafts):
            draft.unlink()

    try:
        with _undo_on_failure(discard_drafts):
            with ExitStack() as stack:
                files = []
                for path, target, draft in zip(paths, targets, drafts, strict=True):
                    files.append(stack.enter_context(_open_draft(path, target, draft)))
                    if target.exists():
                        _copy_rights(target, draft, must_keep_owner=must_keep_owner)
                yield files
                # Without this, a power cut after the rename could leave an empty file.
                for file in files:
                    file.flush()
                    os.fsync(file.fileno())
            for draft, target in zip(drafts, targets, strict=True):
                draft.replace(target)
    except OSError as error:
        raise LrvizError(f"cannot write {', '.join(paths)}: {error.strerror}") from None


def _open_draft(name: str, target: Path, draft: Path) -> BinaryIO:
    """Create the draft that will replace `target`. An error calls the target `name`."""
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


def _copy_rights(target: Path, draft: Path, *, must_keep_owner: bool) -> None:
    """Give the draft the target's owner, group, mode and access list."""
    if _read_owner(draft) != _read_owner(target):
        with suppress(OSError):
            os.chown(draft, *_read_owner(target))
    if must_keep_owner and _read_owner(draft) != _read_owner(target):
        raise OwnerError("a new file would have another owner or group")
    # Some network disks have no modes to set.
    with suppress(PermissionError):
        shutil.copystat(target, draft)


def _read_owner(path: Path) -> tuple[int, int]:
    """Return the ids of a file's user and group."""
    status = path.stat()
    return status.st_uid, status.st_gid


@contextmanager
def _undo_on_failure(undo: Callable[[], None]) -> Iterator[None]:
    """Call `undo` if the block raises, and before SIGTERM or SIGHUP ends the process."""

    def undo_and_die(number: int, frame: object) -> None:
        undo()
        signal.signal(number, signal.SIG_DFL)
        signal.raise_signal(number)

    # Only the main thread may catch signals. One that nohup or the caller has set is left to them.
    caught = []
    if threading.current_thread() is threading.main_thread():
        fatal = [number for number in signal.Signals if number.name in ("SIGTERM", "SIGHUP")]
        caught = [number for number in fatal if signal.getsignal(number) == signal.SIG_DFL]
    for number in caught:
        signal.signal(number, undo_and_die)
    try:
        yield
    except BaseException:
        undo()
        raise
    finally:
        for number in caught:
            signal.signal(number, signal.SIG_DFL)
