"""verl launches: their Hydra overrides, the roles that they start, and the rules for them."""
