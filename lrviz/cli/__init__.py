"""The command line. Each command imports what it needs only when it runs."""

import os
import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from typing import Any

import click

from lrviz.errors import LrvizError, LrvizWarning
from lrviz.version import __version__

_INTERRUPTED = 130  # the exit status that shells give to Ctrl-C


def _show_error(error: LrvizError) -> None:
    from lrviz.render.diagnostics import show_error

    show_error(error)


@contextmanager
def _print_warnings_plainly() -> Iterator[None]:
    """Print lrviz's own warnings once each, without Python's file name and line of source."""
    show_other = warnings.showwarning
    shown: set[str] = set()

    def show(message: Warning | str, *details: Any, **keywords: Any) -> None:
        if not isinstance(message, LrvizWarning):
            show_other(message, *details, **keywords)
        elif str(message) not in shown:
            from lrviz.render.diagnostics import show_warning

            shown.add(str(message))
            show_warning(str(message))

    with warnings.catch_warnings():
        warnings.simplefilter("always", LrvizWarning)
        warnings.showwarning = show
        yield


class _Commands(click.Group):
    """Each command is the function of its name in the module of its name."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return ["plot", "check", "audit", "adapt", "verify", "rules"]

    def get_command(self, ctx: click.Context, name: str) -> click.Command | None:
        """Import and return the command of this name, or None if there is none."""
        known = self.list_commands(ctx)
        # All are loaded for a name that is none of them, so that click can suggest one.
        names_to_load = [name] if name in known else known
        for command_name in names_to_load:
            module = import_module(f"{__name__}.{command_name}")
            self.add_command(getattr(module, command_name))
        return super().get_command(ctx, name)

    def invoke(self, ctx: click.Context) -> Any:
        """Run the command. On a LrvizError, print it without a traceback and exit with 2."""
        try:
            with _print_warnings_plainly():
                return super().invoke(ctx)
        except LrvizError as error:
            _show_error(error)
            ctx.exit(2)
        except KeyboardInterrupt:
            ctx.exit(_INTERRUPTED)


@click.group(
    cls=_Commands,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
@click.version_option(__version__, prog_name="lrviz")
def main() -> None:
    """See the exact learning-rate schedule of a training config, and catch its mistakes.

    \b
      lrviz plot config.yaml --samples 3712
      lrviz audit cfgs/
      lrviz check python train.py ...
      lrviz verify output/my_run
    """


def run() -> None:
    """Set up the environment and the streams of lrviz's own process, and run the command line."""
    from lrviz.render import OWN_MATPLOTLIBRC
    from lrviz.render.terminal import prepare_streams

    inherited = dict(os.environ)  # what `check --run` hands on
    # lrviz does no linear algebra, and starting numpy's thread pool is not free.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    os.environ["MATPLOTLIBRC"] = OWN_MATPLOTLIBRC
    prepare_streams()
    try:
        main(prog_name="lrviz", obj=inherited)
    except OSError as error:  # such as a full disk behind standard output
        _show_error(LrvizError(str(error)))
        sys.stdout = None  # or Python would try to flush it again at exit
        sys.exit(2)
