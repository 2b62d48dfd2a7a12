"""matplotlib's global state, which lrviz leaves as it found it."""

import gc
import logging
import os
import sys
import threading
import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import Any

from lrviz.errors import LrvizError
from lrviz.render import OWN_MATPLOTLIBRC

_LOCK = threading.RLock()
NO_LATEX = {"text.usetex": False}  # LaTeX may be absent, and would choke on a file's name


@contextmanager
def use_matplotlib() -> Iterator[None]:
    """Import matplotlib, and silence it for the block. That is global, so threads take turns."""
    logger = logging.getLogger("matplotlib")
    with _LOCK, warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        earlier_level = logger.level
        was_collecting = gc.isenabled()
        gc.disable()  # nearly all that is made here lives on, so collecting only costs time
        logger.setLevel(logging.ERROR)  # with a read-only home it works, but says so at length
        try:
            _import_matplotlib()
            yield
        finally:
            logger.setLevel(earlier_level)
            if was_collecting:
                gc.enable()


@contextmanager
def override_settings(settings: Mapping[Any, Any]) -> Iterator[None]:
    """Change some of matplotlib's settings for a while. Call it inside `use_matplotlib`."""
    from matplotlib import rcParams

    earlier = {name: rcParams[name] for name in settings}
    rcParams.update(settings)
    try:
        yield
    finally:
        rcParams.update(earlier)


def _import_matplotlib() -> None:
    """Import matplotlib, even if MPLBACKEND names a backend that is not installed."""
    if "matplotlib" in sys.modules:
        return
    # Jupyter hands its MPLBACKEND down to environments that lack it, and the import dies of it.
    backend = os.environ.pop("MPLBACKEND", None)
    try:
        with _avoid_local_matplotlibrc():
            import matplotlib
    except UnicodeDecodeError:
        message = "matplotlib cannot start, because its matplotlibrc file is not UTF-8"
        raise LrvizError(message, "save that file as UTF-8") from None
    finally:
        if backend is not None:
            os.environ["MPLBACKEND"] = backend
    if backend:
        with suppress(ValueError):
            matplotlib.rcParams["backend"] = backend


@contextmanager
def _avoid_local_matplotlibrc() -> Iterator[None]:
    """Leave the working folder for the block, if its matplotlibrc would outrank lrviz's own.

    Only the command line chooses lrviz's own. A caller of the API keeps matplotlib's usual order.
    """
    if os.environ.get("MATPLOTLIBRC") != OWN_MATPLOTLIBRC or not os.path.exists("matplotlibrc"):
        yield
        return
    working_folder = os.getcwd()
    os.chdir(os.path.dirname(OWN_MATPLOTLIBRC))
    try:
        yield
    finally:
        os.chdir(working_folder)
