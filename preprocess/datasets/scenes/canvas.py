"""Puts a scene together: a background, and objects on it."""

from random import Random

from PIL import Image

from preprocess.datasets.scenes.objects import Object
from preprocess.datasets.scenes.shapes import render

type Box = tuple[int, int, int, int]  # Left, top, right and bottom, in pixels.


def background(width: int, height: int, random: Random) -> Image.Image:
    """A pale wall that fades down to a floor. Its colours say nothing about the objects."""
    wall, floor = random.randrange(360), random.randrange(360)
    horizon = round(height * random.uniform(0.6, 0.85))
    column = Image.new("RGBA", (1, height), f"hsl({floor}, 25%, 80%)")
    column.paste(f"hsl({wall}, 55%, 85%)", (0, 0, 1, horizon))
    fade = Image.linear_gradient("L").resize((1, horizon))
    column.paste(f"hsl({wall}, 55%, 96%)", (0, 0, 1, horizon), fade)
    return column.resize((width, height), Image.Resampling.NEAREST)


def place(scene: Image.Image, thing: Object, room: Box, smallest: float, random: Random) -> Box:
    """Draws the object in the room, at least `smallest` times the size that would just fit."""
    left, top, right, bottom = room
    size, tilt = random.uniform(smallest, 1), random.uniform(-15, 15)
    sprite = render(thing.draw(random), tilt, size * (right - left), size * (bottom - top))
    x, y = random.randint(left, right - sprite.width), random.randint(top, bottom - sprite.height)
    scene.alpha_composite(sprite, (x, y))
    return x, y, x + sprite.width, y + sprite.height
