"""What a suite tests, and what it has stopped testing."""
