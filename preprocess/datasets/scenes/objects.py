"""Ten everyday objects, all COCO classes: how each is drawn and what people know about it.

Drawings are about 100 units across, centred on x = 0, with y pointing down.
"""

from collections.abc import Callable, Iterator
from random import Random
from typing import NamedTuple

from preprocess.datasets.scenes.shapes import Shape, arc, curve, mirrored, polar

RED, YELLOW, GREEN = "#d62f2f", "#f7ce34", "#2fa84f"
PAINTS = (RED, GREEN, "#2468c8", "#ef7d1a", "#8445b5", "#11939a", "#e0488b")
INK, WHITE, STEEL, BROWN = "#25282e", "#fdfcf7", "#8b949f", "#5e3d22"


def umbrella(random: Random) -> Iterator[Shape]:
    colours = random.sample(PAINTS, 2)
    yield Shape([(0, -6), (0, 76)], INK, 2.5)
    yield Shape([(0, 72), *arc(-8, 82, 8, 0, 180)], BROWN, 4.5)
    for panel, left in enumerate(range(-50, 50, 20)):
        right = left + 20
        left_rib = curve((0, 0), (0.9 * left, 2), (left, 42))
        hem = curve((left, 42), (left + 10, 33), (right, 42))
        right_rib = curve((right, 42), (0.9 * right, 2), (0, 0))
        yield Shape(left_rib + hem + right_rib, colours[panel % 2])


def clock(random: Random) -> Iterator[Shape]:
    yield Shape(arc(0, 0, 50), random.choice(PAINTS))
    yield Shape(arc(0, 0, 43), WHITE)
    for angle in range(0, 360, 30):
        start = 35 if angle % 90 else 31
        yield Shape([polar(0, 0, start, angle), polar(0, 0, 39, angle)], INK, 2)
    for length, colour, width in (20, INK, 4.5), (31, INK, 3), (34, RED, 1.2):
        yield Shape([(0, 0), polar(0, 0, length, random.uniform(0, 360))], colour, width)
    yield Shape(arc(0, 0, 3.5), INK)


def stop_sign(random: Random) -> Iterator[Shape]:
    yield Shape([(0, 0), (0, random.uniform(65, 80))], STEEL, 6)
    for radius, colour in (52, RED), (50, WHITE), (46.5, RED):
        yield Shape([polar(0, 0, radius, 22.5 + 45 * corner) for corner in range(8)], colour)
    for stroke in (
        arc(-28, -6, 6, -20, -270) + arc(-28, 6, 6, -90, 160),  # S
        [(-16, -12), (-4, -12), (-10, -12), (-10, 12)],  # T
        [*arc(9, -5.5, 6.5, 180, 360), *arc(9, 5.5, 6.5, 0, 180), (2.5, -5.5)],  # O
        [(23, 12), (23, -12), *arc(28, -5, 7, -90, 90), (23, 2)],  # P
    ):
        yield Shape(stroke, WHITE, 4)


def traffic_light(random: Random) -> Iterator[Shape]:
    housing = [(-16, 0), (16, 0), (16, 80), (-16, 80), (-16, 0)]
    paint = random.choice((INK, "#29473a", "#c8961b"))
    yield Shape([(0, 80), (0, 100)], STEEL, 7)
    yield Shape(housing, paint)
    yield Shape(housing, paint, 6)
    for y, lamp in (14, RED), (40, YELLOW), (66, GREEN):
        visor = [(18, y - 10), (31, y - 10), (18, y + 8)]
        yield Shape(visor, INK)
        yield Shape(mirrored(visor), INK)
        yield Shape(arc(0, y, 12), "black")
        yield Shape(arc(0, y, 10.5), lamp)
        yield Shape(arc(0, y, 7, 200, 250), WHITE, 1.5)


def kite(random: Random) -> Iterator[Shape]:
    colours = random.sample(PAINTS, 4)
    corners = [(0, -28), (34, 0), (0, 48), (-34, 0)]
    tail = curve((0, 48), (-4, 72), (22, 52), (36, 74))
    yield Shape(tail, INK, 1.2)
    for side, colour in enumerate(colours):
        yield Shape([(0, 0), corners[side - 1], corners[side]], colour)
    yield Shape(corners[::2], BROWN, 1.5)
    yield Shape(corners[1::2], BROWN, 1.5)
    for (x, y), colour in zip(tail[3::3], colours, strict=True):
        yield Shape([(x - 4, y - 5), (x + 4, y + 5), (x - 4, y + 5), (x + 4, y - 5)], colour)


def cup(random: Random) -> Iterator[Shape]:
    glaze = random.choice(PAINTS)
    rim = [(x, y / 4) for x, y in arc(0, 0, 32)]
    yield Shape(arc(32, 29, 16, -100, 110), glaze, 7)
    yield Shape([(-32, 0), (32, 0), *curve((30, 58), (28, 73), (-28, 73), (-30, 58))], glaze)
    yield Shape([(-24, 16), (-23, 52)], WHITE, 2.5)
    yield Shape(rim, BROWN)
    yield Shape(rim, WHITE, 2.5)
    for x in -13, 0, 13:
        yield Shape(curve((x, -13), (x - 9, -20), (x + 9, -24), (x, -31)), STEEL, 2)


def apple(random: Random) -> Iterator[Shape]:
    half = curve((0, 8), (24, -10), (52, 8), (43, 44)) + curve(
        (43, 44), (36, 72), (18, 90), (0, 79)
    )
    yield Shape(curve((0, 12), (-1, -4), (-7, -13)), BROWN, 3.5)
    yield Shape(half + mirrored(reversed(half)), random.choice((RED, "#b3202c", "#7fb62c")))
    yield Shape(curve((0, -3), (6, -22), (28, -17)) + curve((28, -17), (20, 1), (0, -3)), GREEN)
    yield Shape(curve((-22, 13), (-35, 18), (-34, 36)), WHITE, 3.5)


def banana(random: Random) -> Iterator[Shape]:
    stem, tip = (-40, 0), (48, 42)
    inner = curve((-34, 0), (-26, 36), (10, 44), (48, 36))
    yield Shape([(-35, -11), (-37, 2)], "#7d7a26", 6.5)
    yield Shape(inner + curve(tip, (14, 82), (-60, 62), stem), "#d9a514")
    yield Shape(inner + curve(tip, (10, 66), (-46, 52), stem), random.choice((YELLOW, "#f3dc4a")))
    yield Shape([(48, 38), (47, 41)], BROWN, 5)


def scissors(random: Random) -> Iterator[Shape]:
    grip, spread = random.choice(PAINTS), random.uniform(18, 27)
    blade = [*curve((spread, -52), (spread - 4, -20), (5, 3)), (-9, 20), (-14, 17), (-4, -3)]
    handle = [(-9, 14), *arc(-21, 35, 13, -55, 305)]
    yield Shape(blade, STEEL)
    yield Shape(mirrored(blade), "#69727d")
    yield Shape(handle, grip, 6.5)
    yield Shape(mirrored(handle), grip, 6.5)
    yield Shape(arc(0, 0, 2.5), INK)


def bicycle(random: Random) -> Iterator[Shape]:
    rear, front, crank, seat, head = (-30, 0), (30, 0), (-4, 1), (-13, -29), (20, -31)
    for hub in rear, front:
        for angle in range(0, 360, 30):
            yield Shape([hub, polar(*hub, 20, angle)], STEEL, 0.7)
        yield Shape(arc(*hub, 20), INK, 3.5)
    yield Shape([crank, (-16, -38)], STEEL, 2.5)
    yield Shape([seat, rear, crank, seat, head, crank, head, front], random.choice(PAINTS), 3.5)
    yield Shape([head, (17, -42), *arc(25, -39, 4, -90, 90)], INK, 2.5)
    yield Shape([(-22, -39), (-10, -38)], BROWN, 4.5)
    yield Shape(arc(*crank, 4.5), INK)
    yield Shape([crank, (1, 10), (5, 10)], INK, 2)


class Object(NamedTuple):
    name: str
    draw: Callable[[Random], Iterator[Shape]]
    use: str
    place: str
    material: str = ""
    nutrient: str = ""


OBJECTS = (
    Object("an umbrella", umbrella, "keeping dry", "closet", material="nylon"),
    Object("a clock", clock, "telling time", "wall", material="plastic"),
    Object("a stop sign", stop_sign, "stopping cars", "street", material="aluminum"),
    Object("a traffic light", traffic_light, "directing traffic", "intersection", material="metal"),
    Object("a kite", kite, "flying", "sky", material="paper"),
    Object("a cup", cup, "drinking", "kitchen", material="ceramic"),
    Object("an apple", apple, "eating", "orchard", nutrient="fiber"),
    Object("a banana", banana, "eating", "tropics", nutrient="potassium"),
    Object("a pair of scissors", scissors, "cutting", "drawer", material="steel"),
    Object("a bicycle", bicycle, "riding", "garage", material="metal"),
)
