"""Covering matrices: a few valid jobs that hold every possible pair or triple of values."""
