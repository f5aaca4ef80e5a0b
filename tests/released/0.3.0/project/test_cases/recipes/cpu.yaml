spec: {model: cpu, gpus: 0, platforms: cpu, environment: dev, script: "bash train.sh {model_args}"}
products:
  - {test_case: [a, b], scope: [mr]}
