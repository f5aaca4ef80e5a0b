"""Megatron's start-up checks, read from the source that a launch will run on."""

ARGUMENTS = "megatron/training/arguments.py"
