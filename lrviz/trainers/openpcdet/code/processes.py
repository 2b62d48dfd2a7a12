"""How the training code picks each process's GPU."""

import re
from pathlib import Path

from lrviz.trainers.openpcdet.code.versions import is_checkout
from lrviz.workspace.checkout import checkout_around

# With these words the stock script hands --local_rank to init_dist_pytorch.
PASSES_RANK = "args.tcp_port, args.local_rank"


def picks_gpu_by_argument(script: str) -> bool:
    """Tell whether init_dist_pytorch, in a script's checkout, takes its `local_rank` as given."""
    checkout = checkout_around(Path(script), is_checkout)
    code = checkout.uncommented("pcdet/utils/common_utils.py") if checkout else ""
    setup = code.partition("def init_dist_pytorch")[2].partition("\ndef ")[0]
    return "set_device(local_rank" in setup and not re.search(r"\slocal_rank *=", setup)
