"""Picks the jobs that a change needs, and packs them on runners."""
