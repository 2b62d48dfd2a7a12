"""OpenMMLab's Python configs, evaluated from their syntax trees. Nothing is run or imported."""

from lrviz.config.python.dialects import MMCV_ONLY, MMENGINE_ONLY
from lrviz.config.python.loading import read_python
from lrviz.config.python.variables import StaleVariable, stale_variables

__all__ = ["MMCV_ONLY", "MMENGINE_ONLY", "StaleVariable", "read_python", "stale_variables"]
