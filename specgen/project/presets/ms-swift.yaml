# In force in an ms-swift checkout. A specgen.yaml there overrides it key by key.
marked_by: [swift/megatron, swift/llm] # only presets have this key
recipes: []
scripts: ["*.sh", "*.slurm", "*.sbatch"]
