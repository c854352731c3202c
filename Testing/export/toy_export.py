"""A whole kind of export: a text file for each knee, and a table of them."""

import os
from dataclasses import dataclass

from KneeLandmarksLib.export.exporter import Exporter, Made
from KneeLandmarksLib.files.tables import write_table


@dataclass(frozen=True)
class ToyExporter(Exporter):
    word: str = "width"
    crashes_on: str = ""
    kind, tables = "toy", ("toy.csv",)

    def make(self, film):
        if film.name == self.crashes_on:
            os._exit(9)
        sized = [knee for knee in film.knees if knee.row.spacing or self.word != "mm"]
        files = {
            f"knees/{film.name}.{knee.number}.txt": f"{self.word} {film.radiograph.pixels.shape[1]}".encode()
            for knee in sized
        }
        left_out = {knee.number: "It has no pixel size." for knee in film.knees if knee not in sized}
        return Made(files, [[film.sheet.image, knee.number, knee.row.state] for knee in sized], left_out)

    def finish(self, outputs, notes, films):
        assert [film.name for film in films] == list(notes)
        with outputs.replacing("toy.csv") as path:
            write_table(path, ("image", "knee", "state"), (row for rows in notes.values() for row in rows))
