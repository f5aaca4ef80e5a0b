"""Megatron-LM's own test harness: its drivers, their generations, and its comparer."""
