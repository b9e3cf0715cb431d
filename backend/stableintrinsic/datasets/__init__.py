"""Readers of the public data sets, for training and evaluation."""
