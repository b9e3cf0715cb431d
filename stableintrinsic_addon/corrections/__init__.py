"""Changes to an estimate that need no rerun."""
