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
_LOG_NAME = r"(\.(log|out|err|log\.json)|results\.csv|scalars\.json|tfevents.*)(\.gz)?$"
_LOG_LINE = rb"(?m)^[^#\n]{0,80}(\d:\d\d:\d\d.{0,30}\bINFO\b|Called with argument:)"


def read_source(path: str | os.PathLike[str]) -> Source:
    """The text of a file, or of standard input for `-`."""
    name = os.fspath(path)
    try:
        if name == STDIN:
            return _decoded("<stdin>", sys.stdin.buffer.read(limits.CONFIG_BYTES + 1), None)
        return _decoded(name, read_start(name), "" if os.path.isabs(name) else os.getcwd())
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
    """A file's bytes, or a little more than a config may have."""
    data = b""
    # Asking for the limit at once would allocate it for every small file.
    with open(path, "rb", buffering=0) as file:
        while len(data) <= limits.CONFIG_BYTES and (part := file.read(1 << 16)):
            data += part
    return data


# Unchanged bytes give the same Source, so a base that many configs share is parsed once.
@lru_cache(maxsize=256)
def _decoded(name: str, data: bytes, folder: str | None) -> Source:
    """`folder` is the one that the name counts from, and None for standard input."""
    path = None if folder is None else Path(folder, name)
    is_config = name.endswith((".py", ".yaml", ".yml"))
    if not is_config and (re.search(_LOG_NAME, name) or re.search(_LOG_LINE, data[: 1 << 16])):
        command = f"lrviz verify {shlex.quote(name) if path else 'FILE'}"
        raise LrvizError(f"{name} is a log, not a config", f"to check its rates: {command}")
    if len(data) > limits.CONFIG_BYTES:
        raise LrvizError(f"{name} is larger than the {limits.CONFIG_BYTES >> 20} MiB config limit")
    encoding = json.detect_encoding(data)
    text = data.decode(encoding, "surrogateescape")
    if "\0" in text:
        raise UnicodeError
    return Source(name, text, path, encoding)
