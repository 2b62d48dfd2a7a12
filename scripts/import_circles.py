"""Fails if modules of lrviz import each other in a circle, lazily or under TYPE_CHECKING too."""

import sys
from graphlib import CycleError, TopologicalSorter

import grimp

graph = grimp.build_graph("lrviz", cache_dir=None)
imports = {module: graph.find_modules_directly_imported_by(module) for module in graph.modules}
try:
    TopologicalSorter(imports).prepare()
except CycleError as error:
    sys.exit(f"import circle: {' → '.join(reversed(error.args[1]))}")
print(f"No import circle among {len(imports)} modules.")
