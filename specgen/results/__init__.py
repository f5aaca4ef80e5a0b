"""What a run produced: metric values, and the results folder."""
