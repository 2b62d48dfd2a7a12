"""Everything that prints, draws or writes. A module is imported only when its output is wanted."""

import os

# The command line draws with these settings, so that its figures are the same in every folder.
OWN_MATPLOTLIBRC = os.path.join(os.path.dirname(__file__), "settings", "matplotlibrc")
