# In force in a NeMo-RL checkout. A specgen.yaml there overrides it key by key.
marked_by: [nemo_rl/algorithms] # only presets have this key
recipes: []
scripts: ["*.sh", "*.slurm", "*.sbatch", "/examples/**/*.yaml", "/research/**/*.yaml"]
checkout_paths: [/opt/nemo-rl]
