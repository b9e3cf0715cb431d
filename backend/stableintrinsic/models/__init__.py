"""Estimators: lit views in, material maps out."""
