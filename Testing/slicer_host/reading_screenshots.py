"""Remakes the screenshots of blinded reading. Run from Testing/: python -m slicer_host.reading_screenshots"""

import io
import tempfile
from pathlib import Path

import slicer
from PIL import Image, ImageDraw

from .application import Application
from .layouts import BAR_PX, LAPTOP_VIEWS_PX
from .pythonqt import qt
from .screenshots import IMAGES, save_small


def shoot(app, path):
    """The panel beside the layout's views, each under a bar like Slicer's, at a laptop's size."""
    app.settle()
    buffer = qt.QBuffer()
    app.window.grab().save(buffer, "PNG")
    left, rows = Image.open(io.BytesIO(buffer.data().data())), app.layoutManager().rows
    picture = Image.new("RGB", (left.width + LAPTOP_VIEWS_PX[0], LAPTOP_VIEWS_PX[1]), left.getpixel((0, 0)))
    picture.paste(left)
    pen = ImageDraw.Draw(picture)
    for row, views in enumerate(rows):
        for column, view in enumerate(views):
            x, y = left.width + column * view.size[0], row * (view.size[1] + BAR_PX)
            view.hover((1, 1))
            picture.paste(Image.fromarray(view.render()), (x, y + BAR_PX))
            colour = tuple(round(255 * share) for share in view.node.GetLayoutColor())
            pen.rectangle((x, y, x + view.size[0] - 2, y + BAR_PX - 1), colour)
            pen.text((x + 8, y + 3), view.node.GetLayoutLabel(), "black", font_size=13)
    save_small(picture, path)


def begin(app, reader, button):
    panel = app.widget.panel
    panel.reading_start.ui.readerEdit.setText(reader)
    app.click(button)
    app.wait_until(lambda: panel.reading.ui.acceptButton.enabled)


def main():
    from KneeLandmarksLib.cohort.review import Review
    from KneeLandmarksLib.cohort.study_run import run_study
    from KneeLandmarksLib.study.example.export import write_export

    with tempfile.TemporaryDirectory() as text:
        folder, app = Path(text), Application(text)
        write_export(folder / "export", 1)
        run_study(folder / "export", folder / "study", visits_months=(0, 12, 24), jobs=1)
        panel = app.open_panel()
        reading, start_ui = panel.reading, panel.reading_start.ui
        panel.results.choose(folder / "study")
        begin(app, "AB", start_ui.readButton)
        app.press("am")
        film = reading._films[1]
        curves = slicer.util.getNodesByClass("vtkMRMLMarkupsCurveNode")
        curve = [each for each in curves if "tibial" in each.GetName()][1]
        app.layoutManager().views[1].drag(
            curve.GetNthControlPointPosition(curve.GetNumberOfControlPoints() - 7), (0, -9)
        )
        app.press("m")
        app.wait_until(lambda: film.limb.decisions.edits)
        shoot(app, IMAGES / "slicer-reading.png")
        app.press(" ")
        app.click(reading.ui.stopButton)
        with Review(folder / "study", reviewer="CD", independent=True) as review:
            for item in review.items():
                review.accept(item.key)
        begin(app, "EF", start_ui.settleButton)
        shoot(app, IMAGES / "slicer-settling.png")
        app.click(reading.ui.stopButton)
        app.widget.cleanup()


if __name__ == "__main__":
    main()
