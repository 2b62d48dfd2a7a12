import gc


def main() -> None:
    """Run the command line with the garbage collector off."""
    # The process is short and what it imports lives to the end, so collecting only costs time.
    gc.disable()
    from lrviz.cli import run

    try:
        run()
    finally:
        gc.freeze()  # which spares the collection at exit too


if __name__ == "__main__":
    main()
