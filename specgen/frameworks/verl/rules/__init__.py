"""verl's rules, by subject."""
