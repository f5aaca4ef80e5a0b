"""Reads a bash script to learn what it would start. No part of the script is executed."""
