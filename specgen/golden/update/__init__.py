"""Records, updates and prunes goldens."""
