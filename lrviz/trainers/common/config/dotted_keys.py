"""The parts of a dotted key such as `OPTIMIZATION.LR`."""


def section_of(key: str) -> str:
    """Return the section that holds a dotted key, or "" for a key at the top level."""
    return key.rpartition(".")[0]


def is_within(key: str, section: str) -> bool:
    """Tell whether a dotted key is `section` itself, or lies at any depth inside it."""
    return f"{key}.".startswith(f"{section}.")
