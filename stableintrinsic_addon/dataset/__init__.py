"""Training data from Cycles: captures with true maps."""
