# A job that runs anywhere. {name} is a placeholder, so the shell's own braces are doubled.
spec:
  name: "{test_case}_{environment}"
  model: smoke
  model_config: null
  gpus: 0
  time_limit: 60
  script: |
    echo "{name} can write" > "${{OUTPUT_PATH}}/hello.txt"
products:
  - {test_case: [hello], environment: [dev], scope: [mr], platforms: [cpu]}
