"""Why a pipeline is red: its failed jobs, grouped by cause."""
