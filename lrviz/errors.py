from lrviz.source import Span

ALLOW_READING = "change its permissions"


class LrvizError(Exception):
    """Input that cannot be read or simulated: the cause, the remedy and, if known, the place."""

    stops_trainer = False  # whether the trainer would fail on this input too

    def __init__(self, message: str, help: str = "", span: Span | None = None):
        super().__init__(message)
        self.message = message
        self.help = help
        self.span = span

    def __str__(self) -> str:
        place = f"{self.span}: " if self.span else ""
        return f"{place}{self.message}" + (f"\nhelp: {self.help}" if self.help else "")


class NotTrainingError(LrvizError):
    """A command starts something else than a training. A script may hold many of these."""


class MalformedError(LrvizError):
    """A file that the trainer cannot use either."""

    stops_trainer = True


class AbsentError(MalformedError):
    """A file that the trainer needs is not on this machine. Another machine may have it."""


class ForbiddenError(LrvizError):
    """A file that this user may not read, so that a launch of theirs cannot read it either."""


class LrvizWarning(UserWarning):
    """The work was done, but its result has a flaw. The command prints it on standard error."""


def describe_failure(error: OSError) -> str:
    """Word the system's refusal to read a file."""
    return f"cannot read {error.filename or 'a file'}: {error.strerror or error}"
