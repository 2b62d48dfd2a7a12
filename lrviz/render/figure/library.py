"""matplotlib's global state, which lrviz leaves as it found it."""

import gc
import logging
import os
import sys
import threading
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress

_TURN = threading.RLock()


@contextmanager
def drawing() -> Iterator[None]:
    """Imports matplotlib and keeps it quiet. What that changes is global, so threads take turns."""
    logger = logging.getLogger("matplotlib")
    with _TURN, warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        level, collects = logger.level, gc.isenabled()
        gc.disable()  # nearly all that is made here lives on, so collecting only costs time
        logger.setLevel(logging.ERROR)  # with a read-only home it works, but says so at length
        try:
            _import_matplotlib()
            yield
        finally:
            logger.setLevel(level)
            if collects:
                gc.enable()


def _import_matplotlib() -> None:
    """Jupyter hands its MPLBACKEND down to environments that lack it, and the import dies of it."""
    if "matplotlib" in sys.modules or "MPLBACKEND" not in os.environ:
        return
    backend = os.environ.pop("MPLBACKEND")
    try:
        import matplotlib
    finally:
        os.environ["MPLBACKEND"] = backend
    with suppress(ValueError):
        matplotlib.rcParams["backend"] = backend
