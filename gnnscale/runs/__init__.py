"""What a run leaves behind: its directory, result, checkpoints and reports."""
