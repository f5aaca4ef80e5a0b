"""Files to text, and text to YAML nodes that remember their place."""
