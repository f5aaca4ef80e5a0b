"""Golden values: reading results, comparing them, and keeping the goldens current."""
