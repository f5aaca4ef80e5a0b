"""Launch scripts: finds what they start, and checks it."""
