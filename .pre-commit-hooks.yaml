- id: specgen
  name: specgen validate
  description: Check all that the commit can affect among recipes, configs, goldens, jobs and launch scripts.
  entry: specgen validate --hook
  language: python
  files: \.(ya?ml|json|sh|bash|slurm|sbatch)$
  always_run: true # it asks git for the other changed files, and the deleted ones
  verbose: true # or pre-commit would hide the warnings, such as that a new test needs a golden
  require_serial: true

- id: specgen-scripts
  name: specgen validate (launch scripts)
  description: The same checks, but only for commits that change a shell script. Use one of the two hooks.
  entry: specgen validate --hook
  language: python
  types: [shell]
  require_serial: true
