"""How much input specgen takes. Each limit is far above real use; docs/limits.md lists them."""

TEXT_BYTES = 4 * 2**20  # YAML files and shell scripts
DATA_BYTES = 64 * 2**20  # goldens and other JSON
YAML_DEPTH = 64
YAML_NODES = 200_000  # with every alias counted as a copy
VALUE_CHARACTERS = 256  # a longer text counts as one more value for each so many
JOBS_PER_RECIPE = 100_000
VALUES_PER_RECIPE = 5_000_000  # each job's own copy of `spec`, its row and the `exclude` rows
CHARACTERS_PER_RECIPE = 256 * 2**20  # what the placeholders of all its jobs are filled with
FAULTS_PER_TEMPLATE = 100  # further ones show once these are mended
LAYOUTS_SEARCHED = 6_000  # by `layout --suggest`
PLACEHOLDER_WIDTH = 1_000
PATTERN_LAYERS = 100_000  # what a pipeline layout or layer list expands to
RENDERED_CHARACTERS = 4 * 2**20
COUNT = 10**9  # nodes, GPUs, seconds and repeats in a recipe

# How much of a shell script is followed.
NESTING = 40  # of commands, quotes and expansions in the source, and of calls and sourced files
BRANCHES = 64  # complete passes through one script
LAUNCHES = 64  # distinct launches that are checked in one script
OVERRIDES = 1_000  # arguments of one verl launch
STEPS = 100_000  # words parsed and expanded and commands followed, over all branches
CHARACTERS_PER_STEP = 100
SUPPLIED = 16  # variables and arguments that are taken as supplied, to reach a launch
LOOP_ROUNDS = 1_000  # past this, what the loop assigns is unknown
