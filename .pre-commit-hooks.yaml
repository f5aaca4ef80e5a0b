- id: specgen
  name: specgen validate
  description: Check changed recipes, model configs and goldens, and the jobs that use them.
  entry: specgen validate --deleted
  language: python
  files: \.(ya?ml|json)$
  always_run: true # a commit that only deletes files passes the hook no names
  require_serial: true

- id: specgen-scripts
  name: specgen validate (launch scripts)
  description: Check the Megatron and verl launches in changed shell scripts, without running them.
  entry: specgen validate
  language: python
  types: [shell]
  require_serial: true
