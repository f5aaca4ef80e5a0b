# In force in a checkout of slime or its fork miles. A specgen.yaml there overrides it key by key.
marked_by: [slime/backends, miles/backends] # only presets have this key
recipes: []
scripts: ["*.sh", "*.slurm", "*.sbatch"]
checkout_paths: [/root/slime, /root/miles]
rules:
  hard-coded-path: "off" # its scripts run in an image, where everything is under /root
