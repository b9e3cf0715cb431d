"""Meshes, cameras and ray casting."""
