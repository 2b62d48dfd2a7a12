"""Which files of a checkout hold its code."""

from pathlib import Path

from lrviz.config.folders import BULK, walk_files
from lrviz.workspace.checkout import Checkout
from lrviz.workspace.memory import remember

_PACKAGE_PATTERNS = ("*.py", "*/*.py", "*/*/__init__.py")
_NO_CODE = {*BULK, "configs", "tests", "work_dirs"}


@remember
def list_sources(checkout: Checkout) -> list[str]:
    """List a checkout's Python files, relative to its root: its packages', then its top-level ones.

    The other folders are not searched, since they can hold millions of images.
    """
    root = checkout.root
    files: list[Path] = []
    for folder in sorted(root.glob("[!.]*")):
        if folder.name in _NO_CODE:
            continue
        if any(any(folder.glob(pattern)) for pattern in _PACKAGE_PATTERNS):
            files += walk_files(folder, (".py",), _NO_CODE)
    files += sorted(root.glob("*.py"))
    return [path.relative_to(root).as_posix() for path in files]
