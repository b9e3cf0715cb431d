"""Albedo, roughness and metallic maps from lit images and meshes. Never imports bpy."""

__version__ = "0.1.0"
