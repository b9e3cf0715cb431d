"""From estimates at a few hundred pixels to full-size views and UV textures."""
