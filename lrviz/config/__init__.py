"""Text to a tree of values that know their file, line and column."""

from lrviz.config.files import read_source
from lrviz.config.formats import edited, language_of, parse, read_document
from lrviz.config.overrides import as_section, literal_or_text, parse_value, with_overrides
from lrviz.config.tree import Document, Node, Quirk, UnknownValue, located

__all__ = [
    "Document",
    "Node",
    "Quirk",
    "UnknownValue",
    "as_section",
    "edited",
    "language_of",
    "literal_or_text",
    "located",
    "parse",
    "parse_value",
    "read_document",
    "read_source",
    "with_overrides",
]
