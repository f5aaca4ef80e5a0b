"""How much input specgen takes. Each limit is far above real use; docs/limits.md lists them."""

TEXT_BYTES = 4 * 2**20  # YAML files and shell scripts
DATA_BYTES = 64 * 2**20  # goldens and other JSON
YAML_DEPTH = 64
YAML_NODES = 200_000  # with every alias counted as a copy
JOBS_PER_RECIPE = 100_000
PLACEHOLDER_WIDTH = 1_000
PATTERN_LAYERS = 100_000  # what a pipeline layout or layer list expands to
RENDERED_CHARACTERS = 4 * 2**20
COUNT = 10**9  # nodes, GPUs, seconds and repeats in a recipe
