"""Compares models on the same inputs."""
