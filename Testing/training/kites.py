"""A made-up structure to train on: a bright kite whose four corners are the landmarks."""

import csv

import numpy as np
from PIL import Image, ImageDraw

NAMES = ("tip", "starboard", "tail", "port")
KITE = np.array([(0, -0.35), (0.4, -0.05), (0, 0.55), (-0.4, -0.05)])
RECIPE = """
crop_pixels = 4096
pairs = [["port", "starboard"]]
mirror_share = 0.4
[[phase]]
network = "finder"
steps = {finder}
batch_size = 8
rate = [6e-3, 1e-4]
[[phase]]
network = "placer"
steps = {placer}
batch_size = 8
rate = [8e-3, 1e-3]
[[phase]]
network = "placer"
steps = {last}
batch_size = 8
rate = [2e-3, 0.0]
relabel = true
"""


def kite(rng):
    points = (KITE + rng.normal(0, 0.045, KITE.shape)) * rng.uniform(70, 100) + rng.uniform(70, 110, 2)
    large = Image.new("L", (720, 720), 50)
    ImageDraw.Draw(large).polygon((4 * points + 1.5).ravel().tolist(), fill=190)
    return (np.asarray(large.reduce(4)) + rng.normal(0, 6, (180, 180))).astype(np.uint8), points


def write_labels(folder, count=24):
    rng = np.random.default_rng(0)
    (folder / "unlabelled").mkdir()
    with (folder / "labels.csv").open("w", newline="") as table:
        writer = csv.writer(table)
        writer.writerow(["image", "side", "landmark", "x_px", "y_px"])
        for number in range(count):
            pixels, points = kite(rng)
            Image.fromarray(pixels).save(folder / f"{number}.png")
            rows = [[f"{number}.png", "", name, *point] for name, point in zip(NAMES, points, strict=True)]
            writer.writerows(rows[:3] if number == 5 else rows)
    for number in range(6):
        Image.fromarray(kite(rng)[0]).save(folder / "unlabelled" / f"{number}.png")
    return folder / "labels.csv"


def recipe(folder, finder=2, placer=2, last=2):
    (folder / "recipe.toml").write_text(RECIPE.format(finder=finder, placer=placer, last=last))
    return folder / "recipe.toml"
