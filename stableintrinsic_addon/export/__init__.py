"""Writes estimates to files, with their corrections."""
