"""Inverse rendering: the materials and the light that reproduce the photos (section 5.3 of the paper)."""
