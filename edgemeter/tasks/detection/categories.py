"""Matches a detector's classes with a data set's categories."""

from collections.abc import Mapping

from edgemeter.errors import EdgemeterError
from edgemeter.schemas.task import TaskSpec

# COCO's categories by id, from 0. Eleven ids are unused.
_COCO = """
    - person bicycle car motorcycle airplane bus train truck boat traffic_light fire_hydrant -
    stop_sign parking_meter bench bird cat dog horse sheep cow elephant bear zebra giraffe -
    backpack umbrella - - handbag tie suitcase frisbee skis snowboard sports_ball kite
    baseball_bat baseball_glove skateboard surfboard tennis_racket bottle - wine_glass cup fork
    knife spoon bowl banana apple sandwich orange broccoli carrot hot_dog pizza donut cake chair
    couch potted_plant bed - dining_table - - toilet - tv laptop mouse remote keyboard
    cell_phone microwave oven toaster sink refrigerator - book clock vase scissors teddy_bear
    hair_drier toothbrush
"""
_BY_ID = [name.replace("_", " ") for name in _COCO.split()]
COCO_NAMES = {91: _BY_ID, 80: [name for name in _BY_ID if name != "-"]}  # by the count of classes
NO_CATEGORY = -1


def category_ids(spec: TaskSpec, among: Mapping[int, str]) -> list[int]:
    """The category of each of the model's classes, or NO_CATEGORY where the data lacks it."""
    count, ids = spec.class_count or 0, sorted(among)
    by_name = {str(each): each for each in ids} | {_key(x): each for each, x in among.items()}
    names = spec.classes or COCO_NAMES.get(count, [])
    matched = [by_name.get(_key(name), NO_CATEGORY) for name in names]
    missing = [among[each] for each in sorted({*ids} - {*matched})]
    # A list of the user's own may be a part of the data's, or the other way round.
    if not missing or (spec.classes and NO_CATEGORY not in matched):
        return matched
    if count == len(ids) and not (spec.classes and _is_reordered(matched, ids)):
        return ids
    if not spec.classes and ids[0] > 0 and count == ids[-1] + 1:  # its classes are the ids
        return [each if each in among else NO_CATEGORY for each in range(count)]
    found = f"has no class named {missing[0]!r}" if spec.classes else f"has {count} classes"
    raise EdgemeterError(
        f"The model {found}, and the data has {len(ids)} categories, with ids from {ids[0]} to "
        f"{ids[-1]}. Give --classes a text file with the category's name for each of the model's "
        "classes, one on a line."
    )


def _is_reordered(matched: list[int], ids: list[int]) -> bool:
    return any(found not in (each, NO_CATEGORY) for found, each in zip(matched, ids, strict=True))


def _key(name: str) -> str:
    return " ".join(name.replace("_", " ").casefold().split())
