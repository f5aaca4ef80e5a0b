"""Recipes to jobs, and jobs to the files and launches behind them."""
