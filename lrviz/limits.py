"""Bounds on input, far above real use, so that no file can hang lrviz or exhaust its memory."""

CONFIG_BYTES = 2 * 1024 * 1024
NESTING = 64
VALUES = 200_000  # in one config, with aliases and bases written out
BASE_FILES = 100
MILESTONES = 10_000
ITERATIONS = 10**15  # floats hold every integer up to about nine times this
CSV_ROWS = 200_000_000
RUNS_COMPARED = 20
