"""Notes which run options a trainer looks at, so that none is accepted and then ignored."""

from __future__ import annotations

from typing import Any

from lrviz.trainers.common.launch import RUN_OPTIONS, Launch, Origin

_NAMES_READ = "names_read"


class WatchedLaunch(Launch):
    """A launch that remembers which of its run options were read."""

    @classmethod
    def of(cls, launch: Launch) -> WatchedLaunch:
        """Copy a launch into a watched one, without running the constructor or reading a field."""
        watched = object.__new__(cls)
        vars(watched).update(vars(launch))
        return watched

    def __getattribute__(self, name: str) -> Any:
        if name in RUN_OPTIONS:
            vars(self).setdefault(_NAMES_READ, set()).add(name)
        return object.__getattribute__(self, name)

    def unread_options(self) -> list[str]:
        """List the options that the user gave and that nothing has read."""
        fields = vars(self)
        unread = (name for name in RUN_OPTIONS if name not in fields.get(_NAMES_READ, ()))
        return [name for name in unread if fields[name] and fields[name].origin is Origin.OPTION]
