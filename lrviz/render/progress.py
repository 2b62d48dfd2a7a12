"""A progress bar for work that turns out to take long."""

import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

_PATIENCE = 1.0  # seconds before a bar appears
_FRAME = 0.1


@contextmanager
def progress(
    description: str, total: int | None = None, *, wanted: bool = True
) -> Iterator[Callable[..., None]]:
    """Gives `advance(amount, new_total=None)`. The bar pulses until it has a total.

    It draws only on a terminal, and wipes itself. Print nothing inside the block, and nest none.
    """
    done = 0
    finished = threading.Event()

    def advance(amount: int, new_total: int | None = None) -> None:
        nonlocal done, total
        done, total = done + amount, new_total or total

    def draw() -> None:
        if finished.wait(_PATIENCE):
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
            while not finished.wait(_FRAME):
                bar.update(task, completed=done, total=total)

    if not (wanted and sys.stderr.isatty()):
        yield advance
        return
    painter = threading.Thread(target=draw, daemon=True)
    painter.start()
    try:
        yield advance
    finally:
        finished.set()
        painter.join()
