"""OpenMMLab's Python configs, evaluated from their syntax trees. Nothing is run or imported."""

from lrviz.config.python.loading import read_python
from lrviz.config.python.variables import StaleVariable, stale_variables
from lrviz.config.tree import Quirk

# What only the newer of the two loaders understands.
NEWER_SYNTAX = (Quirk.LIVE_BASE, Quirk.READ_BASE, Quirk.PACKAGE_BASE)

__all__ = ["NEWER_SYNTAX", "StaleVariable", "read_python", "stale_variables"]
