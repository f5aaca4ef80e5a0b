"""Runs every rule over a project and reports the findings."""
