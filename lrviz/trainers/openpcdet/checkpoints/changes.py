"""How a launch's config differs from the one that an earlier launch printed in its log."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from lrviz.config import Node, literal_or_text
from lrviz.trainers.openpcdet.vocabulary import BASE
from lrviz.words import format_count, join_words, shorten

_NAMED_CHANGES = 4  # in one message


class ChangedKey(NamedTuple):
    """A key with another value than before. None stands for a key that is not set."""

    key: str
    old: Any
    new: Any


def find_changes(
    logged: Mapping[str, str], config: Node, assigned_keys: Sequence[str]
) -> list[ChangedKey]:
    """Compare the printed values of a log with a loaded config, key by key.

    A top-level key that only one of them has is left out. Scripts add their own, such as TAG
    and ROOT_DIR, and a log can lack a section. So are the `assigned_keys`: the script sets
    them before it prints the config, so the file does not show their values.
    """
    printed = print_config(config)
    shared_sections = set(map(_get_section, logged)) & set(map(_get_section, printed))
    changes = []
    for key in {**printed, **logged}:
        if _get_section(key) not in shared_sections or key.endswith(BASE):
            continue
        if any(f"{key}.".startswith(f"{assigned}.") for assigned in assigned_keys):
            continue
        old = _read_value(logged.get(key, "None"))
        new = _read_value(printed.get(key, "None"))
        if old != new:
            changes.append(ChangedKey(key, old, new))
    return changes


def print_config(config: Node) -> dict[str, str]:
    """Return the text that the trainer's log would show for each value, by its dotted key."""
    return dict(_print_values(config))


def describe_changes(changes: Sequence[ChangedKey]) -> str:
    """Name the first few changes: "OPTIMIZATION.LR was 0.003 (now 0.01)"."""
    named = [_describe_change(change) for change in changes[:_NAMED_CHANGES]]
    others = changes[_NAMED_CHANGES:]
    if others:
        return f"{', '.join(named)}, and {format_count(len(others), 'more key')} changed"
    return join_words(named)


def _describe_change(change: ChangedKey) -> str:
    """Say in a few words how a key has changed. Long values are left out."""
    if change.old is None:
        return f"{change.key} is new"
    if change.new is None:
        return f"{change.key} is gone"
    old = str(change.old)
    new = str(change.new)
    if shorten(old) != old or shorten(new) != new:
        return f"{change.key} has changed"
    return f"{change.key} was {old} (now {new})"


def _get_section(key: str) -> str:
    """Return the top-level section of a dotted key."""
    return key.partition(".")[0]


def _print_values(section: Node, prefix: str = "") -> Iterator[tuple[str, str]]:
    """Yield each dotted key with its text, as `log_config_to_file` does. A list is one value."""
    for name, node in section.entries.items():
        if isinstance(node.value, dict):
            yield from _print_values(node, f"{prefix}{name}.")
        else:
            first_line = str(node.plain()).partition("\n")[0]
            yield prefix + name, first_line.strip()


def _read_value(text: str) -> Any:
    """Turn printed text into a value, so that 1 equals 1.0 and the order of keys is free."""
    return _normalize(literal_or_text(text))


def _normalize(value: Any) -> Any:
    """Give a value the form that a loaded config has: lists for tuples, and text for keys."""
    if isinstance(value, dict):
        return {str(name): _normalize(item) for name, item in value.items()}
    if isinstance(value, list | tuple):
        return [_normalize(item) for item in value]
    return value
