# For work on specgen itself; .pre-commit-hooks.yaml has the hooks that it offers to others.
# They run through make, so that they use the versions in constraints.txt.
repos:
  - repo: local
    hooks:
      - id: lint
        name: make lint
        entry: make --silent lint
        language: system
        files: \.py$|^pyproject\.toml$
        pass_filenames: false
      - id: references
        name: make docs
        entry: make --silent docs
        language: system
        files: ^(specgen|schemas|tools|docs/reference|docs/commands)/
        pass_filenames: false
