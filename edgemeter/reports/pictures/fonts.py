"""Finds fonts for names that matplotlib's own cannot write."""

from contextlib import suppress
from functools import cache

from matplotlib import font_manager
from matplotlib.ft2font import FT2Font

USUAL = "DejaVu Sans"


@cache
def fonts_for(text: str) -> tuple[list[str], str]:
    """Font families that between them have the text's letters, and the letters left over."""
    families, lacking = [USUAL], "".join(filter(str.isprintable, dict.fromkeys(text)))
    regular = (
        x for x in font_manager.fontManager.ttflist if x.style == "normal" and x.weight == 400
    )
    # matplotlib's "Last Resort" has a placeholder for every letter.
    for font in sorted(regular, key=lambda each: (each.name != USUAL, each.name)):
        with suppress(OSError, RuntimeError):
            if lacking and "Last Resort" not in font.name:
                face = FT2Font(font.fname)
                left = "".join(each for each in lacking if not face.get_char_index(ord(each)))
                families += [font.name] if left != lacking and font.name != USUAL else []
                lacking = left
    return families, lacking
