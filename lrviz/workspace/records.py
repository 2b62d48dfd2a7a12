"""Tells the files that a trainer wrote about a run. lrviz never changes one."""

import os
import re
from contextlib import suppress
from pathlib import Path

# What the trainers write beside their copy of the config.
_LOG_OR_CHECKPOINT = re.compile(
    r"(log_)?train_\d{8}-\d{6}\.(log|txt)|log_train\.txt|.*_\d{4}(-\d\d){4}\.log"
    r"|\d{8}_\d{6}(\.log)?(\.json)?|scalars\.json|last_checkpoint|latest\.pth"
)
# Ultralytics' own names are too common to prove anything beside another file.
_BESIDE_CONFIG = {
    "args.yaml": ("weights", "results.csv"),
    "best_hyperparameters.yaml": ("weights",),
}
_ULTRALYTICS_FOLDER = {"args.yaml", "best_hyperparameters.yaml", "weights"}
_ULTRALYTICS_RESULT = re.compile(
    r"(tune_)?results\.(csv|png)|tune_(fitness|scatter_plots)\.png"
    r"|confusion_matrix(_normalized)?\.png|(Box|Mask|Pose)?(F1|P|R|PR)_curve\.png"
)
_RESULTS_HEADER = re.compile(rb"(\xef\xbb\xbf)?[ \"]*epoch\b.*\blr/pg0")


def is_saved_config(path: Path) -> bool:
    """Tell whether a config is the copy that a trainer saved beside its logs."""
    neighbours = _list_neighbours(path)
    if any(name in neighbours for name in _BESIDE_CONFIG.get(path.name, ())):
        return True
    return any(map(_LOG_OR_CHECKPOINT.fullmatch, neighbours))


def is_run_result(path: Path) -> bool:
    """Tell whether a table or a picture is one that a trainer wrote."""
    if _ULTRALYTICS_RESULT.fullmatch(path.name) and _ULTRALYTICS_FOLDER & _list_neighbours(path):
        return True
    # People copy results.csv out of its folder, and rename it.
    with suppress(OSError), path.open("rb") as file:
        return bool(_RESULTS_HEADER.match(file.readline(4096)))
    return False


def _list_neighbours(path: Path) -> set[str]:
    """Return the names in a file's folder, or none if that cannot be listed."""
    try:
        return set(os.listdir(path.parent))
    except OSError:
        return set()
