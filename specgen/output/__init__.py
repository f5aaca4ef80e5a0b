"""Text for terminals, Markdown, JUnit and GitHub. Each command builds its own report from these."""
