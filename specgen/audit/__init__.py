"""What a suite has stopped testing."""
