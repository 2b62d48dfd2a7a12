"""OpenMMLab's Python configs, evaluated from their syntax trees. Nothing is run or imported."""
