"""What the tasks' `show` modules draw with: colours, and names on coloured plates."""

import colorsys
import unicodedata
from functools import lru_cache
from itertools import filterfalse
from typing import Sequence, Tuple

from PIL import Image, ImageDraw, ImageFont

Colour = Tuple[int, int, int]
DARK = 40, 40, 40
_GOLDEN_RATIO = 0.618034  # as a step of hue, it keeps any run of numbers far apart
_SIDE_FOR_EACH_SCALE = 500  # pixels of a picture
_LINE_HEIGHT, _MAX_LETTERS = 13, 48  # in Pillow's own font


def colour_of(number: int) -> Colour:
    """A colour that is dark enough for white text."""
    red, green, blue = colorsys.hsv_to_rgb(number * _GOLDEN_RATIO % 1, 0.9, 0.8 - number % 3 / 8)
    return round(red * 255), round(green * 255), round(blue * 255)


def scale_of(picture: Image.Image) -> int:
    """How many times their usual size lines and letters are in a picture."""
    return max(1, round(max(picture.size) / _SIDE_FOR_EACH_SCALE))


def line_height(picture: Image.Image) -> int:
    return _LINE_HEIGHT * scale_of(picture)


def draw_text(picture: Image.Image, corner: Sequence[int], text: str, colour: Colour) -> None:
    """Write on a plate whose top left is at `corner`, or as near as keeps it in the picture."""
    letters = _letters(text[:_MAX_LETTERS], scale_of(picture))
    left = max(0, min(corner[0], picture.width - letters.width))
    top = max(0, min(corner[1], picture.height - letters.height))
    plate = left, top, left + letters.width, top + letters.height
    picture.paste(colour, plate)
    picture.paste((255, 255, 255), plate, letters)


def draw_lines(picture: Image.Image, lines: Sequence[Tuple[str, Colour]]) -> None:
    """Write lines down from the picture's top left, as far as they fit into its upper half."""
    step = line_height(picture)
    for top, (text, colour) in zip(range(0, picture.height // 2, step), lines):
        draw_text(picture, (0, top), text, colour)


@lru_cache(maxsize=256)
def _letters(text: str, scale: int) -> Image.Image:
    """A mask of the text. The font that every Pillow has is of one size, and lacks accents."""
    mask = Image.new("L", (_LINE_HEIGHT * (len(text) + 1), _LINE_HEIGHT))
    bare = "".join(filterfalse(unicodedata.combining, unicodedata.normalize("NFKD", text)))
    latin = bare.encode("ascii", "replace").decode()
    ImageDraw.Draw(mask).text((2, 0), latin, 255, ImageFont.load_default())
    width = (mask.getbbox() or (0, 0, 0, 0))[2] + 2
    return mask.crop((0, 0, width, _LINE_HEIGHT)).resize((width * scale, _LINE_HEIGHT * scale))
