"""Megatron-Bridge: recipes that are Python functions, and the scripts that override them."""
