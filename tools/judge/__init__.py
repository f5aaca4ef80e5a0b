"""The parts of judge_edits.py. All but `edits` and `compare` run in a Python that has torch."""
