"""Pictures with an orientation tag, and labels as other tools write them."""

import json

import numpy as np
from files.sample_files import knee_px
from PIL import Image, ImageOps

from KneeLandmarksLib.core.knee_scheme import KNEE_LANDMARKS

SIZE = (64, 48)
POINTS = {"a": (3, 5), "b": (40, 9), "c": (20, 44)}
RIGHT, LEFT = (dict(zip(KNEE_LANDMARKS, knee_px(side).tolist(), strict=True)) for side in ("right", "left"))


def picture(path, orientation=1):
    path.parent.mkdir(parents=True, exist_ok=True)
    exif = Image.Exif()
    exif[274] = orientation
    Image.new("L", SIZE).save(path, exif=exif)
    return path


def as_shown(points, orientation, size=SIZE):
    """Where Pillow's own turn puts these pixels, and the size of its picture."""
    image = Image.fromarray(np.arange(size[0] * size[1], dtype=np.int32).reshape(size[::-1]))
    image.getexif()[274] = orientation
    shown = ImageOps.exif_transpose(image)
    places = {name: np.argwhere(np.asarray(shown) == y * size[0] + x)[0] for name, (x, y) in points.items()}
    return {name: place[::-1].tolist() for name, place in places.items()}, shown.size


def via(image, points, size=None, **attributes):
    regions = [
        {"shape_attributes": {"name": "point", "cx": x, "cy": y}, "region_attributes": {"name": name}}
        for name, (x, y) in points.items()
    ]
    return {f"{image}123": {"filename": image, "size": 123, "regions": regions, "file_attributes": attributes}}


def labelme(image, points, size=SIZE, **fields):
    shapes = [
        {"label": name, "shape_type": "point", "points": [[x + 0.5, y + 0.5]], **fields}
        for name, (x, y) in points.items()
    ]
    return {"shapes": shapes, "imagePath": image, "imageWidth": size[0], "imageHeight": size[1]}


def coco(image, points, size=SIZE, category="knee"):
    values = [value for point in points.values() for value in ((*point, 2) if point else (0, 0, 0))]
    return {
        "images": [{"id": 7, "file_name": image, "width": size[0], "height": size[1]}],
        "categories": [{"id": 1, "name": category, "keypoints": list(points)}],
        "annotations": [{"id": 1, "image_id": 7, "category_id": 1, "keypoints": values}],
    }


def saved(path, document):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(document))
    return path
