"""The values of a trainer's config, from Hydra's command line, YAML files or flags."""
