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
