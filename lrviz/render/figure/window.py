"""`--show`."""

from __future__ import annotations

from typing import TYPE_CHECKING

from lrviz.errors import LrvizError
from lrviz.render.figure.library import drawing

if TYPE_CHECKING:
    from matplotlib.figure import Figure


def require_display() -> None:
    with drawing():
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
    import matplotlib.pyplot as plt

    with drawing():
        plt.figure(FigureClass=lambda **_: figure)  # type: ignore[arg-type]
        plt.show()
