"""What stands between a job and its trainer."""
