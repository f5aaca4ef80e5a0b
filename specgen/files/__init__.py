"""Reading and writing files: text, YAML with positions, JSON, schemas and git."""
