"""Compares results with golden values."""
