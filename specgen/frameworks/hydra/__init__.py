"""Hydra's command line and config values, for the frameworks that use it."""
