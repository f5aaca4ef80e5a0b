"""Any Python program, checked against its own source."""
