"""NeMo-RL: recipes in YAML, and the driver scripts that allocate and override them."""
