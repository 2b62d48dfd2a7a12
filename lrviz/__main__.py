import gc


def main() -> None:
    # The process is short and what it imports lives to the end, so collecting only costs time.
    gc.disable()
    from lrviz.cli import run

    try:
        run()
    finally:
        gc.freeze()


if __name__ == "__main__":
    main()
