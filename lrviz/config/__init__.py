"""Text to a tree of values that know their file, line and column."""

from lrviz.config.files import read_source
from lrviz.config.formats import apply_variable_overrides, detect_language, parse, read_document
from lrviz.config.overrides import as_section, literal_or_text, parse_value, with_overrides
from lrviz.config.tree import Document, Node, Quirk, UnknownValue, locate_value

__all__ = [
    "Document",
    "Node",
    "Quirk",
    "UnknownValue",
    "apply_variable_overrides",
    "as_section",
    "detect_language",
    "literal_or_text",
    "locate_value",
    "parse",
    "parse_value",
    "read_document",
    "read_source",
    "with_overrides",
]
