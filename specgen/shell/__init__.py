"""Reads shell scripts without running them. Nothing here knows a framework."""
