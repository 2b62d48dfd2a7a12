import gc
import os
import sys


def main() -> None:
    """Run the command line with the garbage collector off."""
    # The process is short and what it imports lives to the end, so collecting only costs time.
    gc.disable()
    _search_pythonpath_last()
    from lrviz.cli import run

    try:
        run()
    finally:
        gc.freeze()  # which spares the collection at exit too


def _search_pythonpath_last() -> None:
    """Move the folders of PYTHONPATH behind lrviz's own environment in the import path.

    The variable is set for the trainer. It may name the user's code, or an older Python's packages.
    """
    listed = os.environ.get("PYTHONPATH")
    if listed:
        trainers_folders = set(map(os.path.abspath, listed.split(os.pathsep)))
        sys.path.sort(key=lambda folder: folder in trainers_folders)


if __name__ == "__main__":
    main()
