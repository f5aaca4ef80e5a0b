"""Base against head: interleaved runs on one machine, and a verdict that allows for noise."""
