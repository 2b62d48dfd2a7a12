"""From a text to a document, by the file's format."""

import os
import re
from collections.abc import Mapping
from typing import Any

from lrviz.config.files import read_source
from lrviz.config.overrides import make_override_node
from lrviz.config.tree import Document
from lrviz.source import Source

# For standard input, and other names that do not tell.
_LOOKS_LIKE_PYTHON = r"(?m)^(_base_ *=|with read_base|\w+ *= *(\[\s*)?dict\()"


def detect_language(source: Source) -> str:
    """Return "python" or "yaml", by the file's extension or else by its text."""
    if source.name.endswith(".py"):
        return "python"
    if source.name.endswith((".yaml", ".yml")):
        return "yaml"
    return "python" if re.search(_LOOKS_LIKE_PYTHON, source.text) else "yaml"


def parse(source: Source) -> Document:
    """Read a config's text, which is YAML or Python, into a document."""
    if detect_language(source) == "yaml":
        from lrviz.config.yaml_reader import read_yaml

        return read_yaml(source)
    from lrviz.config.python.loading import read_python

    return read_python(source)


def apply_variable_overrides(document: Document, overrides: Mapping[str, Any]) -> Document:
    """Evaluate the config again, with those overrides that replace its own variables.

    Keys that are computed from such a variable then follow it. Other overrides are not applied.
    """
    variables = (key for key in overrides if key.partition(".")[0] in document.names_read)
    edits = tuple((key, make_override_node(key, overrides[key])) for key in variables)
    if not edits:
        return document
    from lrviz.config.python.loading import read_python

    return read_python(document.source, edits)


def read_document(path: str | os.PathLike[str]) -> Document:
    return parse(read_source(path))
