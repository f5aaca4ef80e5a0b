"""Jobs joined to their files and launches."""
