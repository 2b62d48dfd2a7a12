"""Bounds on input, far above real use, so that no file can hang lrviz or exhaust its memory."""

CONFIG_BYTES = 2 * 1024 * 1024
NESTING = 64
VALUES = 200_000  # in one config, with aliases and bases written out
BASE_FILES = 100
PYTHON_CHARACTERS = 500_000  # in one config with its bases
PYTHON_STEPS = 300_000  # of evaluation, likewise; the largest stock configs take a few thousand
COMPUTED_ITEMS = 20_000  # a longer computed list or text is left unknown
COMPUTED_BITS = 2048  # and so is a larger integer
SCRIPT_STEPS = 200_000  # of reading a training script; those of public forks take under 100,000
SOLVER_STEPS = 400_000  # of putting numbers into one of its formulas
SCRIPT_ALTERNATIVES = 64  # that one value may have, by conditions that are not known
SCRIPT_DEPTH = 24  # calls inside calls
SCRIPT_CHARACTERS = 300_000  # in a module that a script imports; a larger one is not entered
SCRIPT_UNROLLED = 100  # the rounds of a loop that are read one by one
SCRIPT_ROUNDS = 20_000  # the epochs through which a value is followed that depends on its past
FOLLOWED_ITERATIONS = 20_000_000  # of a fork's own schedule, which is held as a table
FAULTS = 100  # reported of one Python config; its loader dies at the first
MILESTONES = 10_000
SCHEDULERS = 200
CYCLES = 1000
ITERATIONS = 10**15  # floats hold every integer up to about nine times this
CSV_ROWS = 200_000_000
FILES_SEARCHED = 50_000  # for the configs that build on a file which is to be pruned
RUNS_COMPARED = 20
PICKLE_MEMORY = 1_900_000_000  # bytes to read one pickle in, so that lrviz stays under 2 GB
PICKLE_SECONDS = 50  # of processor time, for each GB of memory that a pickle is allowed
