"""Vector shapes, and how they become pixels. Angles are degrees, clockwise from the right."""

import math
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from PIL import Image, ImageDraw

type Point = tuple[float, float]

# Pillow draws hard edges, so shapes are drawn larger and then shrunk.
SUPERSAMPLING = 3


class Shape(NamedTuple):
    """A filled polygon or, given a width, a line with round ends."""

    points: Sequence[Point]
    colour: str
    width: float = 0


def polar(x: float, y: float, radius: float, angle: float) -> Point:
    return x + radius * math.cos(math.radians(angle)), y + radius * math.sin(math.radians(angle))


def arc(x: float, y: float, radius: float, start: float = 0, end: float = 360) -> list[Point]:
    steps = math.ceil(abs(end - start) / 10)
    return [polar(x, y, radius, start + (end - start) * i / steps) for i in range(steps + 1)]


def curve(*controls: Point) -> list[Point]:
    """The Bézier curve from the first control point to the last."""

    def point_at(t: float) -> Point:
        x = y = 0.0
        degree = len(controls) - 1
        for k, (control_x, control_y) in enumerate(controls):
            weight = math.comb(degree, k) * t**k * (1 - t) ** (degree - k)
            x, y = x + weight * control_x, y + weight * control_y
        return x, y

    return [point_at(step / 12) for step in range(13)]


def mirrored(points: Iterable[Point]) -> list[Point]:
    return [(-x, y) for x, y in points]


def render(shapes: Iterable[Shape], tilt: float, width: float, height: float) -> Image.Image:
    """Paints the tilted shapes on a clear image, as large as the width and height allow."""
    cos, sin = polar(0, 0, 1, tilt)
    tilted = [
        shape._replace(points=[(x * cos - y * sin, x * sin + y * cos) for x, y in shape.points])
        for shape in shapes
    ]
    xs, ys = zip(*(point for shape in tilted for point in shape.points), strict=True)
    margin = max(shape.width for shape in tilted) / 2
    left, top = min(xs) - margin, min(ys) - margin
    across, down = max(xs) + margin - left, max(ys) + margin - top
    scale = SUPERSAMPLING * min(int(width) / across, int(height) / down)

    image = Image.new("RGBA", (round(across * scale), round(down * scale)))
    pen = ImageDraw.Draw(image)
    for shape in tilted:
        points = [((x - left) * scale, (y - top) * scale) for x, y in shape.points]
        if not shape.width:
            pen.polygon(points, shape.colour)
            continue
        pen.line(points, shape.colour, round(shape.width * scale))
        for joint in points:
            pen.circle(joint, shape.width * scale / 2, shape.colour)
    return image.reduce(SUPERSAMPLING)
