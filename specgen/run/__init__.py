"""Runs jobs on this machine or on Slurm, and keeps the results folder."""
