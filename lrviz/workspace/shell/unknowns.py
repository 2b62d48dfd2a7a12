"""The values that lrviz cannot know, but of which it knows that they are one word."""

from lrviz.workspace.command import UnknownWord


class UnknownSingleWord(UnknownWord):
    """An unknown value that is neither empty nor has a blank, such as a number or a host's name.

    Any other unknown value may expand to no word, or to several.
    """

    __slots__ = ()
