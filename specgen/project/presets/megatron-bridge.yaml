# In force in a Megatron-Bridge checkout. A specgen.yaml there overrides it key by key.
marked_by: [src/megatron/bridge] # only presets have this key
recipes: []
scripts: ["*.sh", "*.slurm", "*.sbatch", "/src/megatron/bridge/**/*recipes/**/*.py"]
checkout_paths: [/opt/Megatron-Bridge]
