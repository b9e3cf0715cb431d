"""The colours that things are made in, and printed labels."""

import colorsys
import string

import numpy as np
from PIL import Image, ImageDraw, ImageFont

LABEL_PX = 128


def paint_colour(rng: np.random.Generator) -> tuple[float, float, float]:
    """An sRGB colour that things are made in: white, black, grey, muted or strong, seldom violet."""
    ranges = [
        (0, 0.1, 0.75, 0.95),
        (0, 0.15, 0.08, 0.25),
        (0, 0.1, 0.3, 0.7),
        (0.15, 0.55, 0.3, 0.85),
        (0.6, 0.95, 0.4, 0.92),
    ]
    low_saturation, high_saturation, low_value, high_value = ranges[
        rng.choice(5, p=[0.24, 0.14, 0.1, 0.24, 0.28])
    ]
    hue = (
        rng.choice([rng.uniform(-0.03, 0.16), rng.uniform(0.2, 0.66), rng.random()], p=[0.55, 0.35, 0.1]) % 1
    )
    return colorsys.hsv_to_rgb(
        hue, rng.uniform(low_saturation, high_saturation), rng.uniform(low_value, high_value)
    )


def draw_label(rng: np.random.Generator) -> np.ndarray:
    """sRGB bytes [LABEL_PX,LABEL_PX,3]."""
    size = 2 * LABEL_PX
    palette = [tuple(round(255 * value) for value in paint_colour(rng)) for _ in range(rng.integers(2, 5))]
    image = Image.new("RGB", (size, size), palette[0])
    draw = ImageDraw.Draw(image)
    for _ in range(rng.integers(0, 4)):
        left, top, width, height = (
            rng.integers(-size // 4, size, 2).tolist() + rng.integers(8, size, 2).tolist()
        )
        figure = draw.rectangle if rng.random() < 0.6 else draw.ellipse
        figure((left, top, left + width, top + height), palette[rng.integers(len(palette))])
    top = int(rng.integers(size // 4))
    while top < size * 0.9:
        height = int(rng.choice([12, 18, 28, 48, 64]))
        word = "".join(rng.choice(list(string.ascii_letters + "     0123"), rng.integers(3, 16)))
        font, ink = ImageFont.load_default(height), palette[rng.integers(1, len(palette))]
        draw.text((int(rng.integers(size // 3)), top), word, ink, font, stroke_width=height // 24)
        top += height + int(rng.integers(2, 30))
    return np.array(image.reduce(2))
