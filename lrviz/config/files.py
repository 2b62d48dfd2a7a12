"""From a path to its text."""

import json
import os
import re
import shlex
import sys
from functools import lru_cache
from pathlib import Path

from lrviz import limits
from lrviz.errors import ForbiddenError, LrvizError
from lrviz.source import Source

STDIN = "-"
_BLOCK_BYTES = 64 * 1024
_LOG_NAME = r"(\.(log|out|err|log\.json)|results\.csv|scalars\.json|tfevents.*)(\.gz)?$"
_LOG_LINE = rb"(?m)^[^#\n]{0,80}(\d:\d\d:\d\d.{0,30}\bINFO\b|Called with argument:)"


def read_source(path: str | os.PathLike[str]) -> Source:
    """Read a config's text from a file, or from standard input for `-`."""
    name = os.fspath(path)
    try:
        if name == STDIN:
            return _decode("<stdin>", sys.stdin.buffer.read(limits.CONFIG_BYTES + 1), None)
        data = read_start(name)
        folder = "" if os.path.isabs(name) else os.getcwd()
        return _decode(name, data, folder)
    except IsADirectoryError:
        remedy = "name a config file in it; for a run's output folder, use lrviz verify"
        raise LrvizError(f"{name} is a folder", remedy) from None
    except PermissionError as error:
        raise ForbiddenError(f"cannot read {name}: {error.strerror}") from None
    except OSError as error:
        raise LrvizError(f"cannot read {name}: {error.strerror}") from None
    except UnicodeError:
        raise LrvizError(f"{name} is a binary file, not a config") from None


def read_start(path: str | os.PathLike[str]) -> bytes:
    """Read a file's bytes, but stop a little past the size that a config may have."""
    data = b""
    # Asking for the limit at once would allocate it for every small file.
    with open(path, "rb", buffering=0) as file:
        while len(data) <= limits.CONFIG_BYTES:
            block = file.read(_BLOCK_BYTES)
            if not block:
                break
            data += block
    return data


# Unchanged bytes give the same Source, so a base that many configs share is parsed once.
@lru_cache(maxsize=256)
def _decode(name: str, data: bytes, folder: str | None) -> Source:
    """Decode the bytes of the file `name`. Refuse a log, a binary file and one that is too large.

    `folder` is the one that the name counts from, and None for standard input.
    """
    path = None if folder is None else Path(folder, name)
    is_config = name.endswith((".py", ".yaml", ".yml"))
    if not is_config and (re.search(_LOG_NAME, name) or re.search(_LOG_LINE, data[:_BLOCK_BYTES])):
        command = f"lrviz verify {shlex.quote(name) if path else 'FILE'}"
        raise LrvizError(f"{name} is a log, not a config", f"to check its rates: {command}")
    if len(data) > limits.CONFIG_BYTES:
        mebibytes = limits.CONFIG_BYTES // 1024**2
        raise LrvizError(f"{name} is larger than the {mebibytes} MiB config limit")
    encoding = json.detect_encoding(data)
    text = data.decode(encoding, "surrogateescape")
    if "\0" in text:
        raise UnicodeError
    return Source(name, text, path, encoding)
