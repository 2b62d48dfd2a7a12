"""YAML to a located tree, with the values that PyYAML gives the trainers.

The tree is built from parser events in a loop: libyaml's own composer recurses without a limit.
"""

import re
from functools import lru_cache
from typing import Any

import yaml

from lrviz import limits
from lrviz.config import typos
from lrviz.config.tree import Alias, Document, Duplicate, Node, Quirk, UnknownValue
from lrviz.errors import LrvizError, MalformedError
from lrviz.source import Source, Span

_LOADER = getattr(yaml, "CSafeLoader", yaml.SafeLoader)
_PYYAML = yaml.SafeLoader("")
_STANDARD = "tag:yaml.org,2002:"
_CONVERTED = {_STANDARD + name for name in ("null", "bool", "int", "float", "timestamp", "value")}
_INCONVERTIBLE = object()
_UNREADABLE = "[\0-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f\udc80-\udcff\ufffe\uffff]"
_LONGEST_NUMBER = 400


@lru_cache(maxsize=32)
def read_yaml(source: Source) -> Document:
    builder = _Builder(source)
    root = builder.build()
    if root is None:
        raise LrvizError(f"{source.name} is empty: it holds no keys")
    if not isinstance(root.value, dict):
        raise typos.not_a_mapping(root.span)
    quirks = list(builder.quirks.items())
    return Document(source, root, quirks, builder.duplicates, aliases=builder.aliases)


def read_yaml_value(source: Source) -> Node | None:
    return _Builder(source).build()


@lru_cache(maxsize=8192)
def _scalar(text: str, tag: str | None = None) -> Any:
    tag = tag or _PYYAML.resolve(yaml.ScalarNode, text, (True, False))
    if tag not in _CONVERTED or len(text) > _LONGEST_NUMBER:
        return text
    try:
        value = _PYYAML.yaml_constructors[tag](_PYYAML, yaml.ScalarNode(tag, text))
    except (ValueError, LookupError, OverflowError, AttributeError):
        return _INCONVERTIBLE
    return text if tag.endswith("timestamp") else value


class _Collection:
    """A mapping or list whose end has not come yet."""

    __slots__ = ("anchor", "depth", "is_flow", "key", "merged", "node", "opaque", "values_before")

    def __init__(self, node: Node, event: Any, values_before: int, opaque: bool):
        self.node = node
        self.anchor: str | None = event.anchor
        self.is_flow: bool = event.flow_style
        self.values_before = values_before
        self.opaque = opaque
        self.depth = 1
        self.key: Node | None = None
        self.merged: dict[str, Node] = {}


class _Builder:
    def __init__(self, source: Source):
        self.source = source
        self.root: Node | None = None
        self.open: list[_Collection] = []
        self.values = 0
        self.last = Span(source, 0, 0)
        self.anchors: dict[str, tuple[Node, int, int] | None] = {}  # node, its values, its depth
        self.quirks: dict[Quirk, Span] = {}
        self.duplicates: list[Duplicate] = []
        self.aliases: list[Alias] = []

    def build(self) -> Node | None:
        source, text = self.source, self._readable_text()
        takers = {
            yaml.ScalarEvent: self._scalar,
            yaml.MappingStartEvent: self._begin,
            yaml.SequenceStartEvent: self._begin,
            yaml.MappingEndEvent: self._end,
            yaml.SequenceEndEvent: self._end,
            yaml.AliasEvent: self._alias,
            yaml.DocumentStartEvent: self._start,
        }
        try:
            for event in iter(_LOADER(text).get_event, None):
                if take := takers.get(type(event)):
                    # Span(...) does the same in Python, for a sixth of a file's whole time.
                    place = (source, event.start_mark.index, event.end_mark.index)
                    take(event, tuple.__new__(Span, place))
        except yaml.MarkedYAMLError as error:
            raise typos.syntax_error(self.source, error) from None
        if "\t" in text:
            self._find_fatal_tab(text)
        return self.root

    def _readable_text(self) -> str:
        source = self.source
        if not source.encoding.startswith("utf-8"):
            self.quirks[Quirk.UTF16] = Span(source, 0, 0)
        is_plain = source.text.replace("\n", "").isprintable()  # far quicker than the search
        if is_plain or not (odd := re.search(_UNREADABLE, source.text)):
            return source.text
        if odd.group() != "\x85":  # a line break to PyYAML, so it reads on
            quirk = Quirk.NOT_UTF8 if "\udc80" <= odd.group() <= "\udcff" else Quirk.CONTROL
            self.quirks[quirk] = Span(source, *odd.span())
        return re.sub(_UNREADABLE, "\ufffd", source.text)

    def _find_fatal_tab(self, text: str) -> None:
        """The trainers use PyYAML's own scanner, which rejects tabs that libyaml lets pass."""
        try:
            for _ in yaml.scan(text, yaml.SafeLoader):
                pass
        except yaml.MarkedYAMLError as error:
            at = error.problem_mark.index if error.problem_mark else 0
            self.quirks[Quirk.TAB] = Span(self.source, at, at + 1)

    def _start(self, event: Any, span: Span) -> None:
        if self.root is not None:
            self.quirks[Quirk.EMPTY_DOCUMENT] = span

    def _scalar(self, event: Any, span: Span) -> None:
        value = event.value
        if "?" in value and not event.style and self.open and self.open[-1].is_flow:
            self.quirks.setdefault(Quirk.QUESTION_MARK, span)  # only libyaml reads it
        if event.tag is None:
            value = value if event.style else _scalar(value)
        elif self._is_opaque(event.tag, span):
            value = UnknownValue(f"the tag {event.tag} is never constructed")
        else:
            value = _scalar(value, event.tag.replace("python/", ""))
        if value is _INCONVERTIBLE:
            value = event.value
            self.quirks.setdefault(Quirk.BAD_SCALAR, span)
        node = Node(value, span)
        if event.anchor:
            self._declare(event.anchor, span)
            self.anchors[event.anchor] = (node, 1, 0)
        self._add(node, span, 1, 0)

    def _begin(self, event: Any, span: Span) -> None:
        self._check_depth(1, span)
        if event.anchor:
            self._declare(event.anchor, span)
        node = Node({} if type(event) is yaml.MappingStartEvent else [], span)
        opaque = event.tag is not None and self._is_opaque(event.tag, span)
        self.open.append(_Collection(node, event, self.values, opaque))

    def _end(self, event: Any, span: Span) -> None:
        done = self.open.pop()
        node = done.node
        last = span if span.end > span.start else self.last  # a block ends with its last value
        node.span = tuple.__new__(Span, (self.source, node.span.start, last.end))
        if done.opaque:
            node.value = UnknownValue("a tagged value is never constructed")
        elif done.merged:
            node.value = done.merged | node.value
        if done.anchor:
            self.anchors[done.anchor] = (node, self.values + 1 - done.values_before, done.depth)
        self._add(node, last, 1, done.depth)

    def _alias(self, event: Any, span: Span) -> None:
        anchor = event.anchor
        if anchor not in self.anchors:
            raise MalformedError(f"*{anchor} names no anchor", f"define &{anchor} above it", span)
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
        """Puts a finished node in its place. `last` is where its text ends."""
        self.last = last
        self.values += values
        if self.values > limits.VALUES:
            message = f"the file expands to more than the limit of {limits.VALUES:,} values"
            raise LrvizError(message, "look for aliases that repeat other aliases", last)
        if not self.open:
            self._finish(node)
            return
        parent = self.open[-1]
        if depth >= parent.depth:
            parent.depth = depth + 1
        children = parent.node.value
        if type(children) is list:
            children.append(node)
        elif parent.key is None:
            if depth:
                message = "a list or a section stands where a key is due"
                raise MalformedError(message, "fill in any {{placeholder}}, or quote it", node.span)
            parent.key = node
        else:
            name, node.key_span, parent.key = _name(parent.key), parent.key.span, None
            if name == "<<":
                parent.merged.update(_merged_entries(node))
                return
            if name in children:
                self.duplicates.append(Duplicate(self._path(name), children[name], node))
            elif not name.isascii():
                typos.check_key(node.key_span)
            children[name] = node

    def _finish(self, root: Node) -> None:
        if root.value is None:
            return
        if self.root is not None:
            raise MalformedError(
                "the file holds a second YAML document, and trainers read only files with one",
                "delete this '---' to join them, or give each its own file",
                self.quirks[Quirk.EMPTY_DOCUMENT],
            )
        self.root = root

    def _path(self, name: str) -> str:
        parents = (
            _name(above.key) if above.key else str(len(above.node.value))
            for above in self.open[:-1]
        )
        return ".".join((*parents, name))

    def _declare(self, anchor: str, span: Span) -> None:
        if anchor in self.anchors:
            raise MalformedError(f"the anchor &{anchor} is defined twice", "rename one", span)
        self.anchors[anchor] = None

    def _is_opaque(self, tag: str, span: Span) -> bool:
        """Whether only running code could give the tagged value."""
        name = tag.removeprefix(_STANDARD)
        if name.startswith("python/"):
            self.quirks.setdefault(Quirk.PYTHON_TAG, span)
            return ":" in name
        if tag == "!" or tag in _PYYAML.yaml_constructors:
            return False
        self.quirks.setdefault(Quirk.OTHER_TAG, span)
        return True

    def _check_depth(self, more: int, span: Span) -> None:
        if len(self.open) + more > limits.NESTING:
            raise typos.too_deep(span)


def _name(key: Node) -> str:
    return key.value if type(key.value) is str else key.span.text


def _merged_entries(node: Node) -> dict[str, Node]:
    entries: dict[str, Node] = {}
    for mapping in reversed(node.value) if isinstance(node.value, list) else [node]:
        if not isinstance(mapping.value, dict):
            raise MalformedError("'<<' can only merge sections", "point it at one", node.place)
        entries.update(mapping.value)
    return entries
