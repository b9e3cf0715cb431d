"""The shader, and the light fit built on it."""
