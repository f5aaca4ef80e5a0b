"""How launches split their GPUs, as `specgen layout` shows it."""
