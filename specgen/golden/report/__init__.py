"""Reports of comparisons and updates."""
