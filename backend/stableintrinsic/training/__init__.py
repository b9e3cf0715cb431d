"""The trainer and the data engine that feeds it."""
