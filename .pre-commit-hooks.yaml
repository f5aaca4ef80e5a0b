- id: specgen
  name: specgen validate
  description: Check all that the commit can affect among recipes, configs, goldens and jobs.
  entry: specgen validate --hook
  language: python
  files: \.(ya?ml|json)$
  always_run: true # it asks git for the other changed files, and the deleted ones
  verbose: true # or pre-commit would hide the warnings, such as that a new test needs a golden
  require_serial: true

- id: specgen-scripts
  name: specgen validate (launch scripts)
  description: Check the training launches in changed shell scripts, without running them.
  entry: specgen validate --hook
  language: python
  types: [shell]
  require_serial: true
