"""A progress bar for work that turns out to take long."""

import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

_SECONDS_BEFORE_BAR = 1.0
_SECONDS_PER_FRAME = 0.1


@contextmanager
def progress(
    description: str, total: int | None = None, *, enabled: bool = True
) -> Iterator[Callable[..., None]]:
    """Show a progress bar if the block takes long, and yield `advance(amount, new_total=None)`.

    The bar pulses until it has a total. It is drawn only on a terminal, and wipes itself. Print
    nothing inside the block, and start no second bar there.
    """
    done = 0
    finished = threading.Event()

    def advance(amount: int, new_total: int | None = None) -> None:
        nonlocal done, total
        done += amount
        total = new_total or total

    def draw() -> None:
        """Wait a moment, and then redraw the bar until the work is finished."""
        if finished.wait(_SECONDS_BEFORE_BAR):
            return
        from rich.console import Console
        from rich.progress import Progress

        console = Console(stderr=True)
        bar = Progress(
            console=console, transient=True, redirect_stdout=False, redirect_stderr=False
        )
        with bar:
            console.show_cursor()  # a signal would leave it hidden
            task = bar.add_task(description, total=total)
            while not finished.wait(_SECONDS_PER_FRAME):
                bar.update(task, completed=done, total=total)

    if not (enabled and sys.stderr.isatty()):
        yield advance
        return
    painter = threading.Thread(target=draw, daemon=True)
    painter.start()
    try:
        yield advance
    finally:
        finished.set()
        painter.join()
