"""The training frameworks that specgen can check."""
