"""slime: Megatron for training and SGLang for rollout, under one command line."""
