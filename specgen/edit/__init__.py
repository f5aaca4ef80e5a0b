"""The routine edits of a suite. They keep comments, order and formatting."""
