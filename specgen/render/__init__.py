"""Jobs to launch scripts."""
