"""Plans as GitHub and GitLab pipelines."""
