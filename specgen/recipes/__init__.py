"""Recipes as jobs, and model configs. Nothing here knows a framework."""
