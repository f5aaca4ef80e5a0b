# A job that runs anywhere. Put your trainer in place of the loop, and pass it {model_args}.
# {name} is a placeholder, so the shell's own braces are doubled.
spec:
  model: toy
  gpus: 0
  time_limit: 60
  script: |
    echo "arguments:" {model_args}
    for step in {{1..10}}; do
      echo "step $step: loss $((100 / step))"
    done
products:
  - {test_case: [toy_small], environment: [dev], scope: [mr], platforms: [cpu]}
