"""From a text to a document, by the file's format."""

import os
import re
from collections.abc import Mapping
from typing import Any

from lrviz.config.files import read_source
from lrviz.config.overrides import override_node
from lrviz.config.tree import Document
from lrviz.source import Source

# For standard input, and other names that do not tell.
_PYTHON = r"(?m)^(_base_ *=|with read_base|\w+ *= *(\[\s*)?dict\()"


def language_of(source: Source) -> str:
    if source.name.endswith(".py"):
        return "python"
    if source.name.endswith((".yaml", ".yml")):
        return "yaml"
    return "python" if re.search(_PYTHON, source.text) else "yaml"


def parse(source: Source) -> Document:
    if language_of(source) == "yaml":
        from lrviz.config.yaml_reader import read_yaml

        return read_yaml(source)
    from lrviz.config.python.loading import read_python

    return read_python(source)


def edited(document: Document, overrides: Mapping[str, Any]) -> Document:
    """The config as it evaluates once the overrides have replaced the file's own variables."""
    variables = (key for key in overrides if key.partition(".")[0] in document.names_read)
    edits = tuple((key, override_node(key, overrides[key])) for key in variables)
    if not edits:
        return document
    from lrviz.config.python.loading import read_python

    return read_python(document.source, edits)


def read_document(path: str | os.PathLike[str]) -> Document:
    return parse(read_source(path))
