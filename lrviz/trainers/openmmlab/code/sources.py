"""Which files of a checkout hold its code."""

from lrviz.config.folders import BULK, files_under
from lrviz.workspace.checkout import Checkout
from lrviz.workspace.memory import remembered

_MARKS = ("*.py", "*/*.py", "*/*/__init__.py")
_NO_CODE = {*BULK, "configs", "tests", "work_dirs"}


@remembered
def list_sources(checkout: Checkout) -> list[str]:
    """List the files of its packages. Its other folders can hold millions of images."""
    root = checkout.root
    tops = (top for top in sorted(root.glob("[!.]*")) if top.name not in _NO_CODE)
    packages = (top for top in tops if any(any(top.glob(mark)) for mark in _MARKS))
    files = (path for top in packages for path in files_under(top, (".py",), _NO_CODE))
    return [path.relative_to(root).as_posix() for path in (*files, *sorted(root.glob("*.py")))]
