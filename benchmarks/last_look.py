"""Gives the bundled model a last look, and says what it gains on the 48 knees that validated that model.

Both stages stay as they are. The model is `OUT/knee`, and `tools/quantise_model.py` makes its look 8-bit too. A run in
`OUT` resumes, so the same command continues.
"""

from __future__ import annotations

from pathlib import Path

from common import data_parser, run_train

from KneeLandmarksLib.files.atomic import write_text
from KneeLandmarksLib.inference.card import read_card

# The bundled recipe's share, which with its seed holds out the same subjects.
RECIPE = """validation_share = 0.12
look_zoom = {zoom}

[[phase]]
network = "look"
steps = {steps}
batch_size = 32
rate = [3e-3, 0.0]
"""


def main() -> None:
    parser = data_parser(__doc__, model=False)
    parser.add_argument("out", type=Path, metavar="OUT")
    parser.add_argument("--steps", type=int, default=6000)
    parser.add_argument(
        "--zoom", type=float, default=1.6, help="the labelled crops have 1.65 times stage 2's resolution"
    )
    arguments = parser.parse_args()
    write_text(recipe := arguments.out / "last-look.toml", RECIPE.format(zoom=arguments.zoom, steps=arguments.steps))
    run_train(
        arguments.data / "knees" / "landmarks.csv", arguments.out / "knee", "--from", "bundled", "--recipe", recipe
    )
    before, after = read_card(), read_card(arguments.out / "knee")
    print(
        f"Mean error: {before.about['validation']['mean_error_mm']} mm without the look, and",
        f"{after.about['validation']['mean_error_mm']} mm with it at",
        ", ".join(after.look.landmarks) if after.look else "no point",
    )


if __name__ == "__main__":
    main()
