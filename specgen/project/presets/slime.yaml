# In force in a slime checkout. A specgen.yaml there overrides it key by key.
marked_by: [slime/backends] # only presets have this key
recipes: []
scripts: ["*.sh", "*.slurm", "*.sbatch"]
checkout_paths: [/root/slime]
rules:
  hard-coded-path: "off" # its scripts run in an image, where everything is under /root
