"""A classifier's answer as JSON, as text and as a picture."""

from typing import Any, Dict, List, Tuple

import numpy as np
from PIL import Image

from ..drawing import DARK, draw_lines

Answer = List[Tuple[str, float]]


def fields(answer: Answer, spec: Any) -> Dict[str, Any]:
    return {"classes": [{"name": name, "score": round(chance, 6)} for name, chance in answer]}


def lines(answer: Answer, spec: Any) -> List[str]:
    return [f"{chance:.3f} {name}" for name, chance in answer]


def picture(answer: Answer, photo: np.ndarray, spec: Any) -> Image.Image:
    """The photo, with the likeliest classes in its corner."""
    drawn = Image.fromarray(photo)
    draw_lines(drawn, [(line, DARK) for line in lines(answer, spec)])
    return drawn
