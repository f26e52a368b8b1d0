"""Puts a new bundle into a folder, and leaves the user's files there as they are."""

import os
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from edgemeter.errors import EdgemeterError, UsageError
from edgemeter.files import draft_folder, require_writable, sha256_of, writing
from edgemeter.own_files import OwnFiles
from edgemeter.progress import Progress
from edgemeter.schemas.bundle import INFER_MODULES, INFER_SCRIPT, MANIFEST, Bundle, Manifest
from edgemeter.schemas.enums import Format, Precision


def bundle_files(folder: Path) -> OwnFiles:
    """The files that edgemeter wrote into a bundle's folder. Adopts a bundle that has no list."""
    own_files = OwnFiles(folder)
    if not own_files.has_list and (manifest := _manifest_in(folder)):
        own_files.adopt(manifest.paths)
    return own_files


def save_manifest(bundle: Bundle) -> None:
    bundle_files(bundle.folder).write(MANIFEST, bundle.manifest.as_text())


def check_destination(
    folder: Path,
    formats: Sequence[Format],
    precisions: Sequence[Precision],
    source: str | None = None,
) -> None:
    """Raise if a bundle of these files cannot go into `folder`, or would replace the user's."""
    require_writable(folder)
    own_files = OwnFiles(folder)
    manifest = _manifest_in(folder)
    ours = {*own_files.listed()} if own_files.has_list or not manifest else {*manifest.paths}
    kinds = [*precisions, *([Precision.MIXED] if Precision.INT8 in precisions else [])]
    in_the_way = _by_our_names(folder, formats, kinds)
    own_files.require_free(sorted(in_the_way if own_files.has_list else in_the_way - ours))
    if source and Path(source).resolve() in {(folder / name).resolve() for name in ours}:
        raise UsageError(f"{source} is in the bundle that would be replaced. Name another folder.")


@contextmanager
def new_bundle(folder: Path, progress: Progress) -> Iterator[Path]:
    """Yield an empty folder. If the block ends well, its files replace the bundle in `folder`."""
    with writing(folder), draft_folder(folder) as draft:
        yield draft
        own_files = bundle_files(folder)
        manifest = Manifest.load(draft / MANIFEST)
        (draft / INFER_SCRIPT).rename(draft / own_files.place_for(INFER_SCRIPT, progress))
        paths = filter(Path.is_file, draft.rglob("*"))
        hashes = {path.relative_to(draft).as_posix(): sha256_of(path) for path in paths}
        own_files.require_free(hashes)
        if (earlier := _manifest_in(folder)) and _would_lose(earlier, manifest):
            copies = own_files.keep_copies(own_files.unchanged())
            progress.note(f"The earlier files of these weights are kept in {copies}.")
        # Killed in between, the folder has no manifest, and so is no bundle.
        own_files.remove([MANIFEST, *sorted(own_files.listed().keys() - hashes.keys())])
        own_files.claim(hashes)
        for name in sorted(hashes, key=lambda name: name == MANIFEST):
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            os.replace(draft / name, folder / name)


def _manifest_in(folder: Path) -> Manifest | None:
    try:
        return Manifest.load(folder / MANIFEST)
    except (OSError, EdgemeterError):
        return None


def _would_lose(earlier: Manifest, new: Manifest) -> bool:
    """Whether a bundle of the same weights has files that the new one does not make again."""
    made = {file.sha256 for file in new.files}
    is_same_model = earlier.model.weights == new.model.weights
    return is_same_model and any(file.sha256 not in made for file in earlier.files)


def _by_our_names(
    folder: Path, formats: Sequence[Format], precisions: Sequence[Precision]
) -> set[str]:
    """The files in a folder whose names an export of these formats and precisions may need."""
    endings = "|".join(re.escape(ending) for kind in formats for ending in kind.endings)
    kinds = "|".join(
        precision if precision == Precision.FP16 else rf"{precision}(\.onnxruntime)?"
        for precision in precisions
    )
    models = rf"(model|blocks/T\d+)\.({kinds})({endings})"
    others = rf"samples/(total|T\d+)\.npz|{INFER_MODULES}/.*\.py"
    patterns = ("*", "blocks/*", "samples/*", f"{INFER_MODULES}/**/*")
    paths = (path for pattern in patterns for path in folder.glob(pattern))
    names = (path.relative_to(folder).as_posix() for path in paths)
    return {name for name in names if name == MANIFEST or re.fullmatch(f"{models}|{others}", name)}
