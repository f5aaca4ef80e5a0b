"""Rules about a script itself, whatever it starts."""
