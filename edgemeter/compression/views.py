"""Random views of the training photos, placed in the input as the model's own photos are."""

from collections.abc import Collection, Sequence

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from edgemeter.errors import EdgemeterError
from edgemeter.fingerprints import fingerprint
from edgemeter.progress import SILENT, Progress
from edgemeter.schemas.task import TaskSpec
from edgemeter.tasks.base import PhotoReader
from edgemeter.tasks.dataset import Frame
from edgemeter.tasks.preprocessing import placement
from edgemeter.tasks.recipe import Augmentations
from edgemeter.tasks.resizing import Size, size_of
from edgemeter.tasks.white_frame import without_frame
from edgemeter.training.augmenting import cutmix, mixup, random_view
from edgemeter.training.data import UNLABELLED

_KEPT_BYTES = 2**30  # of decoded photos
_MAX_ENLARGEMENT = 1.5  # a photo is kept at up to this many times its size in the input


class Views:
    """Draws batches of augmented photos."""

    def __init__(
        self,
        photos: Sequence[PhotoReader],
        task: TaskSpec,
        size: Size,
        wanted: Augmentations,
        barred: Collection[str] = (),
        progress: Progress = SILENT,
    ) -> None:
        """A photo whose hash is `barred`, as a validation frame's is, is never drawn."""
        self._photos = photos
        self._barred, self._progress = barred, progress
        self._steps = task.preprocessing
        self._size = size
        self._wanted = wanted
        self._kept: dict[int, np.ndarray | None] = {}
        self._kept_bytes = 0

    def batch(self, count: int, random: np.random.Generator) -> Tensor:
        """(count, 3, H, W) photos in 0..1, without any white frame."""
        views = []
        for _ in range(count):
            view, draw = self._view(random), random.random()
            if draw < self._wanted.mixup + self._wanted.cutmix:
                mix = mixup if draw < self._wanted.mixup else cutmix
                view = mix(view, self._view(random), random)[0]
            views.append(view)
        return torch.from_numpy(np.stack(views)).permute(0, 3, 1, 2)

    def _view(self, random: np.random.Generator) -> np.ndarray:
        while (photo := self._photo(int(random.integers(len(self._photos))))) is None:
            pass
        left, top, width, height = placement(size_of(photo), self._size, self._steps)
        view, _ = random_view(Frame(photo, UNLABELLED), (height, width), self._wanted, random)
        if (height, width) == self._size:
            return view
        view = view[max(-top, 0) :, max(-left, 0) :][: self._size[0], : self._size[1]]
        canvas = np.empty((*self._size, 3), np.float32)
        canvas[...] = np.divide(self._steps.padding, 255)
        canvas[max(top, 0) :, max(left, 0) :][: view.shape[0], : view.shape[1]] = view
        return canvas

    def _photo(self, index: int) -> np.ndarray | None:
        if index in self._kept:
            return self._kept[index]
        try:
            photo = self._photos[index]()
        except EdgemeterError as error:
            self._progress.warn(f"A photo is left out. {error}")
            self._leave_out(index)
            return None
        if self._barred and fingerprint(photo) in self._barred:
            self._leave_out(index)
            return None
        if self._steps.white_frame:  # a crop would enlarge it, so it is painted on afterwards
            photo = without_frame(photo)
        window = placement(size_of(photo), self._size, self._steps)
        scale = _MAX_ENLARGEMENT * max(np.divide((window.height, window.width), size_of(photo)))
        if scale < 1:
            height, width = (max(1, round(side * scale)) for side in size_of(photo))
            photo = np.asarray(Image.fromarray(photo).resize((width, height)))
        if self._kept_bytes < _KEPT_BYTES:
            self._kept[index] = photo
            self._kept_bytes += photo.nbytes
        return photo

    def _leave_out(self, index: int) -> None:
        self._kept[index] = None
        if len(self._kept) == len(self._photos) and all(x is None for x in self._kept.values()):
            raise EdgemeterError("No photo of --data can be read any more. Check that folder.")
