"""A panoptic map as JSON, as text and as a picture."""

from functools import partial

from ..segmentation import show
from .decode import INSTANCES

fields = partial(show.fields, per_class=INSTANCES)
lines = partial(show.lines, per_class=INSTANCES)
picture = partial(show.picture, per_class=INSTANCES)
raw_picture = partial(show.raw_picture, may_be_grey=False)
