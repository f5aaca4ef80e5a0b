"""How much of a script is followed. Each limit is far above real use."""

NESTING = 40  # of commands, quotes and expansions in the source, and of calls and sourced files
BRANCHES = 64  # complete passes through one script
LAUNCHES = 64  # distinct launches that are checked in one script
OVERRIDES = 1_000  # arguments of one verl launch
STEPS = 100_000  # words parsed and expanded and commands followed, over all branches
CHARACTERS_PER_STEP = 100
SUPPLIED = 16  # variables and arguments that are taken as supplied, to reach a launch
LOOP_ROUNDS = 1_000  # past this, what the loop assigns is unknown
