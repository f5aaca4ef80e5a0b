"""The values that every other package shares: findings, rules, sizes, limits and wording."""
