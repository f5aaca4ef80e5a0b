"""A static reader of Python source. It knows no framework; `reader.Reader` is its entry point."""
