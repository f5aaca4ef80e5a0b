"""Rules about files, recipes, test cases, groups and goldens."""
