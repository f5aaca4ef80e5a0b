"""Finds a job's results, and tells whether they are current."""
