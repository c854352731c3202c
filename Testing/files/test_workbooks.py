import zipfile
from datetime import date, datetime

import pytest
from openpyxl import Workbook

from KneeLandmarksLib.core.errors import InputError
from KneeLandmarksLib.files import workbooks
from KneeLandmarksLib.files.tables import first_words, read_grid, read_table


def workbook(path, change=lambda book: None, **sheets):
    book = Workbook()
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    change(book)
    book.save(path)
    return path


def test_cells_read_as_the_spreadsheet_shows_them(tmp_path):
    rows = [
        ["Knee study"],
        [],
        ["Image", "Pixel spacing\n(mm)", "subject", "date", "mirrored"],
        ['a, "b".png', 0.1 + 0.043, 7, date(2024, 2, 1), True, None, "a note"],
        [1, "0,2", "008", datetime(2024, 2, 1, 9, 30), 0],
        [None] * 6 + ["another note"],
    ]
    path = workbook(tmp_path / "m.xlsx", lambda book: setattr(book["films"]["C4"], "number_format", "000"), films=rows)
    table = read_table(path, ["image"], ["spacing_mm"])
    assert [(r["image"], r.number("spacing_mm"), r["subject"], r["date"], r.flag("mirrored")) for r in table] == [
        ('a, "b".png', 0.143, "007", "2024-02-01", True),
        ("1", 0.2, "008", "2024-02-01 09:30:00", False),
    ]
    with pytest.raises(InputError, match="sheet 'films', row 4: date '2024-02-01' is not a number"):
        next(iter(table)).number("date")


def test_a_trailing_zero_that_the_sheet_shows_is_kept(tmp_path):
    rows = [["site"], [1.1], [1.1], ["1.10"]]
    path = workbook(tmp_path / "m.xlsx", lambda book: setattr(book["s"]["A3"], "number_format", "0.00"), s=rows)
    assert [row["site"] for row in read_table(path, ["site"])] == ["1.1", "1.10", "1.10"]


def test_the_sheet_is_found_by_its_header_and_never_guessed(tmp_path):
    legend, films = [["image", "the file"], ["side", "L or R"]], [["image", "side"], ["a", "L"]]
    path = workbook(tmp_path / "m.xlsx", legend=legend, films=films)
    assert [row.side() for row in read_table(path, ["image"], ["side"])] == ["left"]
    assert first_words(path) == {"image", "side", "a", "l"}
    with pytest.raises(InputError, match="'old' and 'new' could each be"):
        read_grid(workbook(path, old=films, new=films))
    with pytest.raises(InputError, match="'old' and 'new' could each be"):
        read_table(path, optional=["image", "side"])
    with pytest.raises(InputError, match="'old' and 'new' could each be"):
        read_table(workbook(path, old=films, new=films), ["image"], ["side"])
    workbook(path, lambda book: setattr(book["old"], "sheet_state", "hidden"), old=films, new=films)
    assert read_table(path, ["image"]).grid.sheet == "new"


@pytest.mark.parametrize("first", [True, False])
@pytest.mark.parametrize(
    ("name", "notes"),
    [
        ("Read me", [["Version", 3], ["image", "side"]]),
        ("Sheet2", [["Knee study, films of the first year"], [], ["Ask the coordinator before changing anything."]]),
        ("Info", [["Column", "Meaning", "Unit"], ["image", "the file"], ["patient_id", "from the PACS"], ["arm"]]),
    ],
)
def test_a_sheet_that_only_explains_is_passed_over(tmp_path, name, notes, first):
    for table, asked in (
        ([["image", "arm"], ["a", "drug"]], {"required": ["image"]}),
        ([["image", "arm"], ["a", "drug"]], {"optional": ["image", "subject"]}),
        ([["patient_id", "arm"], [7, "drug"]], {"optional": ["image", "subject"]}),
    ):
        sheets = {name: notes, "data": table} if first else {"data": table, name: notes}
        assert [row["arm"] for row in read_table(workbook(tmp_path / "m.xlsx", **sheets), **asked)] == ["drug"]


def test_workbooks_that_cannot_be_read(tmp_path, monkeypatch):
    with pytest.raises(InputError, match="is empty"):
        read_table(workbook(tmp_path / "empty.xlsx"), ["image"])
    with zipfile.ZipFile(tmp_path / "m.ods", "w") as archive:
        archive.writestr("content.xml", "")
    with pytest.raises(InputError, match=r"is no \.xlsx workbook"):
        read_table(tmp_path / "m.ods")
    monkeypatch.setattr(workbooks, "MAX_WORKBOOK_BYTES", 50_000)
    with pytest.raises(InputError, match="unpacks to"):
        read_table(workbook(tmp_path / "large.xlsx", films=[["image"]] * 1000))
