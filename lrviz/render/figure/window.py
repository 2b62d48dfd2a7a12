"""Opens a figure in a window, for `--show`."""

from __future__ import annotations

from typing import TYPE_CHECKING

from lrviz.errors import LrvizError
from lrviz.render.figure.library import use_matplotlib

if TYPE_CHECKING:
    from matplotlib.figure import Figure


def require_display() -> None:
    """Raise an error unless matplotlib can open a window."""
    with use_matplotlib():
        import matplotlib.pyplot as plt

        try:
            probe = plt.figure()
            has_window = probe.canvas.required_interactive_framework is not None
            plt.close(probe)
        except Exception:  # each toolkit has an error of its own for a display that is gone
            has_window = False
    if not has_window:
        raise LrvizError(
            "--show cannot open a window: there is no display, or Python has no GUI toolkit",
            "leave out --show and open the file, or connect with ssh -X",
        )


def show(figure: Figure) -> None:
    """Open the figure in a window, and wait until the user closes it."""
    import matplotlib.pyplot as plt

    with use_matplotlib():
        # pyplot shows only figures that it has made, so it is handed this one as if new.
        plt.figure(FigureClass=lambda **_: figure)  # type: ignore[arg-type]
        plt.show()
