"""Atomic writes: every file appears whole, or none changes."""

from __future__ import annotations

import os
import shutil
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import BinaryIO

from lrviz.errors import LrvizError


@contextmanager
def replacing(paths: Sequence[str]) -> Iterator[list[BinaryIO]]:
    """Drafts beside the paths, which take their places if the block ends well."""
    targets = [Path(os.path.realpath(path)) for path in paths]  # a link keeps pointing at its file
    drafts = [target.with_name(f".lrviz-{os.urandom(6).hex()}.tmp") for target in targets]
    try:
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
        raise LrvizError(
            f"cannot write {', '.join(paths) or 'the output'}: {error.strerror}"
        ) from None
    finally:
        for draft in filter(os.path.exists, drafts):
            draft.unlink()


def _opened(name: str, target: Path, draft: Path) -> BinaryIO:
    if os.path.exists(target) and not (target.is_file() and os.access(target, os.W_OK)):
        kind = "a folder" if target.is_dir() else "read-only" if target.is_file() else "not a file"
        raise LrvizError(f"cannot write {name}: it is {kind}", "choose another name")
    try:
        return draft.open("xb")
    except FileNotFoundError:
        raise LrvizError(f"cannot write {name}: its folder does not exist", "create it") from None
    except OSError as error:
        remedy = "choose a folder that you can write to"
        raise LrvizError(f"cannot write {name}: {error.strerror}", remedy) from None
