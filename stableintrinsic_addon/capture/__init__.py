"""Writes what Blender knows of the selected objects to a capture folder."""
