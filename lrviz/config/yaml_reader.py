"""YAML to a located tree, with the values that PyYAML gives the trainers.

The tree is built from parser events in a loop: libyaml's own composer recurses without a limit.
"""

import re
from functools import lru_cache
from typing import Any, NamedTuple

import yaml

from lrviz import limits
from lrviz.config import typos
from lrviz.config.tree import Alias, Document, Duplicate, Node, Quirk, UnknownValue
from lrviz.errors import LrvizError, MalformedError
from lrviz.source import Source, Span

_LOADER = getattr(yaml, "CSafeLoader", yaml.SafeLoader)
_PYYAML = yaml.SafeLoader("")
_STANDARD_TAG_PREFIX = "tag:yaml.org,2002:"
_CONVERTED_TAGS = {
    _STANDARD_TAG_PREFIX + name for name in ("null", "bool", "int", "float", "timestamp", "value")
}
_INCONVERTIBLE = object()
_UNREADABLE = "[\0-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f\udc80-\udcff\ufffe\uffff]"
_LONGEST_NUMBER = 400  # characters; a longer scalar stays a text


@lru_cache(maxsize=32)
def read_yaml(source: Source) -> Document:
    """Read a YAML config. Raise LrvizError unless it is valid and holds a mapping."""
    builder = _Builder(source)
    root = builder.build()
    if root is None:
        raise LrvizError(f"{source.name} is empty: it holds no keys")
    if not isinstance(root.value, dict):
        raise typos.explain_missing_mapping(root.span)
    quirks = list(builder.quirks.items())
    return Document(source, root, quirks, builder.duplicates, aliases=builder.aliases)


def read_yaml_value(source: Source) -> Node | None:
    """Read YAML that holds any value, such as an option's text. Return None if it is empty."""
    return _Builder(source).build()


@lru_cache(maxsize=8192)
def _convert_scalar(text: str, tag: str | None = None) -> Any:
    """Convert a scalar's text as PyYAML does: by its tag, or else by how it looks.

    Return _INCONVERTIBLE where PyYAML would raise. A valid date stays a text.
    """
    tag = tag or _PYYAML.resolve(yaml.ScalarNode, text, (True, False))
    if tag not in _CONVERTED_TAGS or len(text) > _LONGEST_NUMBER:
        return text
    try:
        value = _PYYAML.yaml_constructors[tag](_PYYAML, yaml.ScalarNode(tag, text))
    except (ValueError, LookupError, OverflowError, AttributeError):
        return _INCONVERTIBLE
    return text if tag.endswith("timestamp") else value


class _Collection:
    """A mapping or list whose end has not come yet."""

    __slots__ = (
        "anchor",
        "depth",
        "is_flow",
        "key",
        "merged",
        "needs_code",
        "node",
        "values_before",
    )

    def __init__(self, node: Node, start_event: Any, values_before: int, needs_code: bool):
        self.node = node
        self.anchor: str | None = start_event.anchor
        self.is_flow: bool = start_event.flow_style  # it is written between brackets
        self.values_before = values_before  # how many values the file had when it began
        self.needs_code = needs_code  # only running code could construct what its tag names
        self.depth = 1  # its levels of nesting so far
        self.key: Node | None = None  # a mapping's key that still waits for its value
        self.merged: dict[str, Node] = {}  # the entries that `<<` has brought in


class _Anchored(NamedTuple):
    """A value that has an `&anchor`, and what repeating it adds to the file."""

    node: Node
    values: int
    depth: int


class _Builder:
    """Builds the tree of one YAML text from the parser's events."""

    def __init__(self, source: Source):
        self.source = source
        self.root: Node | None = None
        self.open: list[_Collection] = []
        self.values = 0  # so far, with aliases written out
        self.last = Span(source, 0, 0)  # where the latest finished value ends
        self.anchors: dict[str, _Anchored | None] = {}  # None while the value is still open
        self.quirks: dict[Quirk, Span] = {}
        self.duplicates: list[Duplicate] = []
        self.aliases: list[Alias] = []

    def build(self) -> Node | None:
        """Parse the text, and return its root. Return None if it holds no value."""
        source = self.source
        text = self._replace_unreadable_characters()
        handlers = {
            yaml.ScalarEvent: self._on_scalar,
            yaml.MappingStartEvent: self._on_collection_start,
            yaml.SequenceStartEvent: self._on_collection_start,
            yaml.MappingEndEvent: self._on_collection_end,
            yaml.SequenceEndEvent: self._on_collection_end,
            yaml.AliasEvent: self._on_alias,
            yaml.DocumentStartEvent: self._on_document_start,
        }
        try:
            for event in iter(_LOADER(text).get_event, None):
                if handle := handlers.get(type(event)):
                    # Span(...) does the same in Python, for a sixth of a file's whole time.
                    place = (source, event.start_mark.index, event.end_mark.index)
                    handle(event, tuple.__new__(Span, place))
        except yaml.MarkedYAMLError as error:
            raise typos.explain_yaml_error(self.source, error) from None
        if "\t" in text:
            self._find_fatal_tab(text)
        return self.root

    def _replace_unreadable_characters(self) -> str:
        """Return the text without the characters that the parser refuses, and note the quirk."""
        source = self.source
        if not source.encoding.startswith("utf-8"):
            self.quirks[Quirk.UTF16] = Span(source, 0, 0)
        if source.text.replace("\n", "").isprintable():  # far quicker than the search
            return source.text
        match = re.search(_UNREADABLE, source.text)
        if match is None:
            return source.text
        character = match.group()
        if character != "\x85":  # a line break to PyYAML, so it reads on
            is_undecoded_byte = "\udc80" <= character <= "\udcff"
            quirk = Quirk.NOT_UTF8 if is_undecoded_byte else Quirk.CONTROL
            self.quirks[quirk] = Span(source, *match.span())
        return re.sub(_UNREADABLE, "\ufffd", source.text)

    def _find_fatal_tab(self, text: str) -> None:
        """Note a quirk at the first tab that the trainer would refuse.

        The trainers use PyYAML's own scanner, which rejects tabs that libyaml lets pass.
        """
        try:
            for _ in yaml.scan(text, yaml.SafeLoader):
                pass
        except yaml.MarkedYAMLError as error:
            offset = error.problem_mark.index if error.problem_mark else 0
            self.quirks[Quirk.TAB] = Span(self.source, offset, offset + 1)

    def _on_document_start(self, event: Any, span: Span) -> None:
        """Note a `---` that comes after the first document."""
        if self.root is not None:
            self.quirks[Quirk.EMPTY_DOCUMENT] = span

    def _on_scalar(self, event: Any, span: Span) -> None:
        """Convert a scalar, which is a key or a value, and add it to the open collection."""
        value = event.value
        is_plain = not event.style  # neither quoted nor a block of text
        if "?" in value and is_plain and self.open and self.open[-1].is_flow:
            self.quirks.setdefault(Quirk.QUESTION_MARK, span)  # only libyaml reads it
        if event.tag is None:
            if is_plain:
                value = _convert_scalar(value)
        elif self._check_tag_needs_code(event.tag, span):
            value = UnknownValue(f"lrviz does not build values with the tag {event.tag}")
        else:
            value = _convert_scalar(value, event.tag.replace("python/", ""))
        if value is _INCONVERTIBLE:
            value = event.value
            self.quirks.setdefault(Quirk.BAD_SCALAR, span)
        node = Node(value, span)
        if event.anchor:
            self._declare_anchor(event.anchor, span)
            self.anchors[event.anchor] = _Anchored(node, values=1, depth=0)
        self._add(node, span, values=1, depth=0)

    def _on_collection_start(self, event: Any, span: Span) -> None:
        """Open a mapping or a list, to which the following events add."""
        self._check_depth(1, span)
        if event.anchor:
            self._declare_anchor(event.anchor, span)
        node = Node({} if type(event) is yaml.MappingStartEvent else [], span)
        needs_code = event.tag is not None and self._check_tag_needs_code(event.tag, span)
        self.open.append(_Collection(node, event, self.values, needs_code))

    def _on_collection_end(self, event: Any, span: Span) -> None:
        """Close the innermost mapping or list, and add it to the one around it."""
        collection = self.open.pop()
        node = collection.node
        last = span if span.end > span.start else self.last  # a block ends with its last value
        node.span = tuple.__new__(Span, (self.source, node.span.start, last.end))
        if collection.needs_code:
            node.value = UnknownValue("lrviz does not build tagged values")
        elif collection.merged:
            node.value = collection.merged | node.value
        if collection.anchor:
            values = self.values + 1 - collection.values_before
            self.anchors[collection.anchor] = _Anchored(node, values, collection.depth)
        self._add(node, last, values=1, depth=collection.depth)

    def _on_alias(self, event: Any, span: Span) -> None:
        """Add the value that a `*name` repeats. It keeps the place of its anchor."""
        anchor = event.anchor
        if anchor not in self.anchors:
            raise MalformedError(
                f"there is no anchor for *{anchor}", f"define &{anchor} above it", span
            )
        target = self.anchors[anchor]
        if target is None:
            raise MalformedError(
                f"the anchor &{anchor} contains itself", "write the value out", span
            )
        node, values, depth = target
        self.aliases.append(Alias(span, anchor=node.span))
        self._check_depth(depth, span)
        self._add(Node(node.value, node.span), span, values, depth)

    def _add(self, node: Node, last: Span, values: int, depth: int) -> None:
        """Add a finished node to the open collection, as an item, a key or a key's value.

        `last` is where its text ends, `values` is what it adds to the file's count of values, and
        `depth` is its levels of nesting: 0 for a scalar.
        """
        self.last = last
        self.values += values
        if self.values > limits.VALUES:
            message = f"the file expands to more than the limit of {limits.VALUES:,} values"
            raise LrvizError(message, "look for aliases that repeat other aliases", last)
        if not self.open:
            self._set_root(node)
            return
        parent = self.open[-1]
        if depth >= parent.depth:
            parent.depth = depth + 1
        children = parent.node.value
        if type(children) is list:
            children.append(node)
        elif parent.key is None:
            if depth:
                message = "a list or a section is used as a key"
                raise MalformedError(message, "fill in any {{placeholder}}, or quote it", node.span)
            parent.key = node
        else:
            name = _get_key_name(parent.key)
            node.key_span = parent.key.span
            parent.key = None
            if name == "<<":
                parent.merged.update(_collect_merged_entries(node))
                return
            if name in children:
                self.duplicates.append(Duplicate(self._make_dotted_key(name), children[name], node))
            elif not name.isascii():
                typos.check_key(node.key_span)
            children[name] = node

    def _set_root(self, root: Node) -> None:
        """Keep the value of a document. An empty one is ignored, and a second one is an error."""
        if root.value is None:
            return
        if self.root is not None:
            raise MalformedError(
                "the file holds a second YAML document, and trainers read only files with one",
                "delete this '---' to join them, or give each its own file",
                self.quirks[Quirk.EMPTY_DOCUMENT],
            )
        self.root = root

    def _make_dotted_key(self, name: str) -> str:
        """Return the full dotted key of `name` in the innermost open mapping."""
        parents = (
            _get_key_name(above.key) if above.key else str(len(above.node.value))
            for above in self.open[:-1]
        )
        return ".".join((*parents, name))

    def _declare_anchor(self, anchor: str, span: Span) -> None:
        """Note that the value of `&anchor` has begun. Raise MalformedError if the name is taken."""
        if anchor in self.anchors:
            raise MalformedError(f"the anchor &{anchor} is defined twice", "rename one", span)
        self.anchors[anchor] = None

    def _check_tag_needs_code(self, tag: str, span: Span) -> bool:
        """Tell whether only running code could give a tagged value. Note an unusual tag's quirk."""
        name = tag.removeprefix(_STANDARD_TAG_PREFIX)
        if name.startswith("python/"):
            self.quirks.setdefault(Quirk.PYTHON_TAG, span)
            return ":" in name
        if tag == "!" or tag in _PYYAML.yaml_constructors:
            return False
        self.quirks.setdefault(Quirk.OTHER_TAG, span)
        return True

    def _check_depth(self, levels: int, span: Span) -> None:
        """Raise LrvizError if further levels inside the open collections would nest too deep."""
        if len(self.open) + levels > limits.NESTING:
            raise typos.make_nesting_error(span)


def _get_key_name(key: Node) -> str:
    """Return a key as a string. One that YAML reads as another type is taken as it is written."""
    return key.value if type(key.value) is str else key.span.text


def _collect_merged_entries(node: Node) -> dict[str, Node]:
    """Return the entries that `<<: node` brings in. Of several mappings, the first one wins."""
    entries: dict[str, Node] = {}
    mappings = node.value if isinstance(node.value, list) else [node]
    for mapping in reversed(mappings):
        if not isinstance(mapping.value, dict):
            raise MalformedError("'<<' can only merge sections", "point it at one", node.place)
        entries.update(mapping.value)
    return entries
