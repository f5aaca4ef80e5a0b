# yaml-language-server: $schema=../../schemas/recipe.schema.json
# A real language model that trains in about a second on any CPU.
type: basic
format_version: 1
spec:
  name: "{test_case}_{environment}_{platforms}"
  model: tiny
  nodes: 1
  gpus: 0
  platforms: cpu
  time_limit: 120
  script: |-
    python3 test_cases/tiny/train.py {model_args} --output "$OUTPUT_PATH"
products:
  - test_case: [tiny_lm]
    products:
      - environment: [dev]
        scope: [mr]
  - test_case: [tiny_lm_resume]
    products:
      - environment: [dev]
        scope: [mr]
        script:
          - |-
            set -e
            python3 test_cases/tiny/train.py {model_args} --output "$OUTPUT_PATH/run_1"
            python3 test_cases/tiny/train.py {model_args} --output "$OUTPUT_PATH/run_2" \
                --load "$OUTPUT_PATH/run_1/checkpoints/20.json"
