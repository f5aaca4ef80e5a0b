"""The suite at a past revision, against the work tree."""
