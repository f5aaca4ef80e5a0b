"""Which folder is the project, and what its specgen.yaml says."""
