"""Every limit on what specgen reads and writes.

docs/reference/limits.md is generated from the limits that real files can reach, which come first.
A comment line starts a table there, and the docstring of each limit is its row: what is counted
and, unless input past the limit is refused, what happens instead. A name that ends in _BYTES is
shown as a size. The internal bounds are not in the manual, so a refusal must state its bound.
"""

# Files and recipes

TEXT_BYTES = 4 * 2**20
"""The size of a YAML file or a shell script."""
DATA_BYTES = 64 * 2**20
"""The size of a golden, a baseline or other JSON. Megatron-LM's largest golden has 3 MB."""
JOBS_PER_RECIPE = 100_000
"""Jobs from one recipe. For a larger matrix, use `cover`."""
JOB_ID_CHARACTERS = 160
"""Characters in a job's id. A longer id is cut, and ends in a checksum."""
PATTERN_WILDCARDS = 6
"""Wildcards in one path pattern, as each multiplies the time that a mismatch can take."""

# Covering matrices

COVER_EXACT = 256
"""Combinations of a row that are all checked. In a larger row, specgen checks samples."""
COVER_CHECKS = 12_000
"""Samples that `cover` checks in one row. After that, it gives up on a pair in three tries."""
COVER_QUICK_CHECKS = 1_000
"""The same for `validate`, which lists the pairs that it gives up on as not checked."""

# Launch scripts and trainers

BRANCHES = 64
"""Branches followed through one script. The rest are listed as not checked."""
LAUNCHES = 64
"""Distinct launches in one script. The rest are listed as not checked."""
PYTHON_STEPS_TO_PARSER = 50_000
"""Statements followed in your own trainer to find its parser. A later parser is not read."""
PYTHON_STEPS_AFTER_PARSING = 5_000
"""Statements followed once that trainer has its arguments. Later checks are not reached."""
PYTHON_STEPS_OF_ALL_TRAINERS = 4_000_000
"""Statements followed for all such launches, on each core. The rest are listed as not checked."""
LAYOUTS_SEARCHED = 6_000
"""Layouts tried by `layout --suggest`. It then says that the list is incomplete."""

# CI

GITHUB_JOBS = 256
"""CI jobs in a GitHub matrix. Beyond that, tests of one platform and runner share a CI job."""
GITLAB_JOBS = 500
"""CI jobs in a GitLab pipeline, as on its free tier. Beyond that, tests share CI jobs too."""
MARKDOWN_CHARACTERS = 60_000
"""Characters in a Markdown report, so that it fits a GitHub comment. Further rows are left out."""

# Results

LOG_BYTES = 256 * 2**20
"""The size of a log. A table or JSON may be as large as a golden."""
RUN_VALUES = 10_000_000
"""Values in one log or table. Within these limits, reading it takes at most 1 GB of memory."""
EVENT_FILE_BYTES = 4 * 2**30
"""The size of a TensorBoard event file."""
EVENT_VALUES = 25_000_000
"""Values in the event files of one run."""
CURVE_VALUES = 2_500_000
"""Values of one metric in a log or table, or in the event files of one run."""
FOLDER_DEPTH = 12
"""Levels of folders that are searched for results."""
ZIP_BYTES = 16 * 2**30
"""The unpacked size of all the zips of one command."""
ZIP_FILES = 200_000
"""Files in all the zips of one command."""
AB_ROUNDS = 100
"""Rounds of `ab`."""
AB_METRICS = 2_000
"""Metrics of `ab`."""

# Internal: files and recipes

YAML_DEPTH = 64
"""Levels of nesting in YAML."""
YAML_NODES = 200_000
"""Values in a YAML file, with each alias counted as a copy."""
VALUES_PER_RECIPE = 5_000_000
"""Values in one recipe's jobs. Each job counts all of `spec`, its row and its `exclude` rows."""
JOBS_PER_SUITE = 200_000
"""Jobs from all the recipes together."""
VALUES_PER_SUITE = 5_000_000
"""Values in the jobs of all the recipes."""
YAML_NODES_PER_SUITE = 3_000_000
"""Values in the YAML of all the recipes."""
VALUE_CHARACTERS = 256
"""Characters that count as one value. A longer text counts as several."""
PLACEHOLDER_WIDTH = 1_000
"""A placeholder's width, as in `{name:20}`."""
RENDERED_CHARACTERS = 4 * 2**20
"""Characters in one filled template."""
CHARACTERS_PER_RECIPE = 256 * 2**20
"""Characters in all the filled templates of one recipe."""
FAULTS_PER_TEMPLATE = 100
"""Mistakes shown for one template. The rest show once these are fixed."""
COUNT = 10**9
"""Nodes, GPUs, seconds or repeats in a recipe."""

# Internal: covering matrices

COMBINATION_CHARACTERS = 120
"""Characters that name a combination in the path of its golden. More are cut, as in an id."""
COVER_AXES = 200
"""Axes with several values in one row."""
COVER_VALUES = 1_000
"""Values on all those axes."""
COVER_TUPLES = 3_000_000
"""Pairs or triples of one row."""
COVER_JOBS = 10_000
"""Jobs that the two or three longest axes of a row need between them."""
COVER_PLACES = 1_000
"""Combinations of test case, scope, environment and platform in the rows of one recipe."""
COVER_TRIES = 400
"""Combinations tried for one pair or triple, before `cover` gives up on it."""
COVER_SOLVER_STEPS = 20_000
"""Values tried in the search for one combination, before `cover` gives up on its pair."""
COVER_SHRINK_WORK = 24_000_000
"""Pairs or triples counted while a complete set is made smaller. The smallest so far is taken."""
COVER_SHRINK_CHECKS = 600
"""Combinations judged in that step."""

# Internal: launch scripts

NESTING = 40
"""Levels of nested commands, quotes, expansions, calls and sourced files."""
STEPS = 100_000
"""Steps over all branches of a script: words parsed and expanded, and commands followed."""
CHARACTERS_PER_STEP = 100
"""Characters that count as one step."""
SUPPLIED = 16
"""Variables and arguments that are assumed to be given, in order to reach a launch."""
LOOP_ROUNDS = 1_000
"""Rounds of a `while` loop. After that, what it assigns is unknown."""
GLOB_CHARACTERS = 1_000
"""Characters in a shell pattern. What a longer one matches is unknown."""

# Internal: frameworks

OVERRIDES = 1_000
"""Hydra overrides of one launch."""
OVERRIDE_KEY_CHARACTERS = 300
"""Characters in an override's key. A longer one is unknown."""
OVERRIDE_VALUE_CHARACTERS = 10_000
"""Characters in an override's value. The grammar of a longer one is not checked."""
RECIPE_PARENTS = 100
"""Files that one NeMo-RL recipe is merged from."""
PATTERN_LAYERS = 100_000
"""Layers that a pipeline layout or layer list expands to."""
MEMORY_LAYERS = 2_048
"""Layers of a model whose memory is estimated. A larger one is not checked."""
MEMORY_STAGES = 256
"""Virtual pipeline stages of such a model, over all ranks."""
MEMORY_CHANGES = 300
"""Other layouts tried for the hint of a memory finding, nearest first."""
SUGGESTED_SIZE = 1024
"""The largest parallel size that is suggested."""
CHECKOUT_FILES = 20_000
"""Python files searched for the flags of a Megatron checkout. The rest are not searched."""

# Internal: Python source

PYTHON_STEPS = 1_000_000
"""Statements followed, and items handled, for one launch. Past it, the built-in rules are used."""
PYTHON_LATER_STEPS = 200_000
"""The same from the end of Megatron's start-up to its first training step."""
PYTHON_STEPS_IN_TRAINING = 100
"""Steps through a project's own trainer from its loop over the batches on."""
HYDRA_FILES = 1_000
"""Files that one Hydra config is composed of. A larger one is not checked."""
PYTHON_ITEMS = 100_000
"""Items of one list, or characters of one text. A larger value is unknown."""
PYTHON_BITS = 512
"""Bits of one whole number. A larger one is unknown."""
PYTHON_CALL_DEPTH = 40
"""Calls within calls. The result of a deeper one is unknown."""
PYTHON_UNKNOWN_ROUNDS = 8
"""Passes through a loop of unknown length, to find all that it may change."""
PYTHON_REFUSALS = 20
"""Failed assertions of one launch, after which the source is not followed further."""
SOURCE_REPAIRS = 24
"""Repairs for one finding that are tried against Megatron's source."""
CACHE_FILE_BYTES = 16 * 2**20
"""One file of the cache. A larger one is started afresh."""
CACHE_DAYS = 30
"""Days for which a file of the cache is kept after it was last written."""

# Internal: selecting and running

RUNNER_GPUS = 65_536
"""GPUs of one runner, over all its nodes."""
MACHINE_GPUS = 4096
"""GPUs of the local machine."""
LOG_TAIL_BYTES = 64 * 2**10
"""The end of a log from which lines are shown."""
LOG_LINE_CHARACTERS = 2_000
"""Characters shown of one line of a log."""

# Internal: CI

GITHUB_OUTPUT_BYTES = 10**6
"""A job's outputs on GitHub, counted as UTF-16."""
GITLAB_PIPELINE_BYTES = 5 * 10**6
"""A GitLab pipeline file."""
GITLAB_MEGABYTES = 100
"""MB that a GitLab job uploads, unless `ci.gitlab.upload_megabytes` is set. Larger files go."""
JOB_LIST_BYTES = 120_000
"""The job ids of one CI job. Linux passes no single argument or variable of 128 KiB."""
GITHUB_MINUTES = 5 * 24 * 60
"""Minutes in a timeout on GitHub: 5 days. A longer one is cut to that."""
GITLAB_MINUTES = 28 * 24 * 60
"""Minutes in a timeout on GitLab: 28 days. A longer one is cut to that."""

# Internal: results

LINE_CHARACTERS = 4 * 2**20
"""Characters in one line of a log. A longer line is read as several."""
RUN_METRICS = 100_000
"""Metrics in one log or table, or in the event files of one run."""
LAST_STEP = 10**15
"""A step's number."""
HEADER_LINES = 50
"""Lines that are searched for the header of a CSV file."""
TABLE_DEPTH = 8
"""Levels of nesting in a row of JSON Lines. Deeper values are not read."""
EVENT_RECORD_BYTES = 256 * 2**20
"""One record in an event file."""
BENCHMARK_JSON_BYTES = 2**20
"""The JSON object that `ab --read json` reads. The output before it may have any size."""
BENCHMARK_JSON_DEPTH = 16
"""Levels of nesting in that object."""
BENCHMARK_CSV_LINES = 20_000
"""Lines of output for `ab --read csv`."""
BENCHMARK_CSV_CELLS = 100_000
"""Cells in that output."""
ZIP_DEPTH = 64
"""Levels of folders in a zip."""

# Internal: base against head

AB_THRESHOLD = 1000
"""A threshold, as a multiple of the base's cost."""
