"""From a text to a document, by the file's format."""

from __future__ import annotations

import os

from lrviz.config.files import read_source
from lrviz.config.tree import Document
from lrviz.config.yaml_reader import read_yaml
from lrviz.source import Source


def language_of(source: Source) -> str:
    return "python" if source.name.endswith(".py") else "yaml"


def parse(source: Source) -> Document:
    if language_of(source) == "yaml":
        return read_yaml(source)
    from lrviz.config.python import read_python

    return read_python(source)


def read_document(path: str | os.PathLike[str]) -> Document:
    return parse(read_source(path))
