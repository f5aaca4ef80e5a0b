# In force in a verl checkout. A specgen.yaml there overrides it key by key.
marked_by: [verl/trainer, verl_omni/trainer] # only presets have this key
recipes: []
scripts: ["*.sh", "*.slurm", "*.sbatch"]
