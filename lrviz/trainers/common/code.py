"""What the training scripts of several trainers show in the same way."""

import os
import re

from lrviz.config import read_source
from lrviz.workspace.checkout import script_code


def mentions_training(script: str) -> bool:
    """Tell whether a Python script could train at all."""
    return not os.path.isfile(script) or "train" in read_source(script).text.lower()


def takes_rank_from_flag(script: str, use: str) -> bool:
    """Tell whether a script picks its GPU by --local_rank alone. `use` is the code that does it."""
    return use in script_code(script) and not reads_rank_from_environment(script)


def reads_rank_from_environment(script: str) -> bool:
    sets_rank = r"args\.local_rank *=[^=]|add_argument.*local.rank.*env"
    return bool(re.search(sets_rank, script_code(script)))
