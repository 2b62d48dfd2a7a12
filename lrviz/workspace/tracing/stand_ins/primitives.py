"""The functions that the script reader itself provides to a stand-in."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:

    def record(kind: str, **values: Any) -> None:
        """Add an event to the trace."""

    def unknown(what: str) -> Any:
        """Give an unknown value. `what` completes "lrviz cannot follow …"."""

    def error(kind: str, message: str) -> Any:
        """Give the result of a call in which the library raises an exception."""

    def given(name: str) -> Any:
        """Give an input of the trace, such as "gpus"."""

    def size_of(dataset: Any) -> Any:
        """Give the length of a dataset, which is a variable if its class was not entered."""

    def holds_dicts(items: Any) -> bool:
        """Tell whether any of the items may be a dict."""
