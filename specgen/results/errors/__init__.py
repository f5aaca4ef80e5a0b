"""Finds the first real error in the logs of a job that failed."""
