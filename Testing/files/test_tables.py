import csv
import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from KneeLandmarksLib.core.errors import InputError
from KneeLandmarksLib.files import atomic, tables
from KneeLandmarksLib.files.cells import category_spellings, parse_number, parse_side
from KneeLandmarksLib.files.tables import read_grid, read_table, write_table

CLEAN = "image,x_px,note\nä.png,1.5,one\nb.png,-20.25,two\n"
SEMICOLONS = CLEAN.replace(",", ";").replace("1.5", "1,5").replace("20.25", "20,25")


@pytest.fixture
def saved(tmp_path):
    def save(text, encoding="utf-8"):
        (tmp_path / "t.csv").write_bytes(text.encode(encoding))
        return tmp_path / "t.csv"

    return save


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        (CLEAN, "utf-8"),
        (SEMICOLONS.replace("\n", "\r\n"), "utf-8-sig"),
        (CLEAN.replace(",", "\t"), "utf-16"),
        (CLEAN.replace("\n", "\r"), "utf-8"),
        ("sep=;\n" + SEMICOLONS, "utf-8"),
        ("Image list, knee study, 2024,,\n,,\n\n" + CLEAN + ",,\n\n", "utf-8"),
        ("Images, all\n" + SEMICOLONS, "utf-8"),
        (CLEAN.replace("image,x_px", "Image,X (px)").replace(",", " , "), "utf-8"),
        (CLEAN.replace("\n", ",,\n"), "utf-8"),
        (CLEAN.replace("1.5", '"1,5"').replace("-20.25", '"\u221220,25"'), "utf-8"),
        (CLEAN.replace("b.png", "image,x_px,note\nb.png"), "utf-8"),
        ("".join(f",{line}\n" for line in CLEAN.splitlines()), "utf-8"),
    ],
)
def test_tables_as_people_save_them(saved, text, encoding):
    table = read_table(saved(text, encoding), ["image", "x_px"])
    assert table.columns == ("image", "x_px", "note")
    assert [(r["image"], r.number("x_px"), r["note"]) for r in table] == [
        ("ä.png", 1.5, "one"),
        ("b.png", -20.25, "two"),
    ]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "is empty"),
        ("picture,x_px\na,1\n", "no column image"),
        ("image,x_px,X_PX\na,1,2\n", "line 1: two columns"),
        ("image,x_px\n\na,1\nb,1,5\n", "line 4: the row has more cells"),
        ('image,x_px\n"a\nb",1\nc,abc\n', "line 4: x_px 'abc' is not a number"),
        ('image,x_px\na,"1,234"\n', "line 2: x_px '1,234' could be 1234 or 1.234"),
        ("image;x_px\na;2,5\nb;1.234\n", "line 3: x_px '1.234' could be 1234 or 1.234"),
        ('image,x_px\na,1\n"b,2\nc,3\n', "line 3: a quotation mark is never closed"),
        ("image,x_px\na,1e999\n", "too large"),
        ("PK\x03\x04", "workbook"),
    ],
)
def test_what_is_wrong_or_ambiguous_is_named_with_its_line(saved, text, message):
    with pytest.raises(InputError, match=message):
        [record.number("x_px") for record in read_table(saved(text), ["image", "x_px"])]


def test_an_unknown_code_page_is_not_guessed(saved):
    with pytest.raises(InputError, match=r"line 2.*CSV UTF-8"):
        read_table(saved(CLEAN, "cp1252"), ["image"])


@pytest.mark.parametrize(
    ("text", "value"),
    [("1,234.5", 1234.5), ("1.234,5", 1234.5), ("1 234,5", 1234.5), ("0,143", 0.143), ("1.5E-1", 0.15), (".5", 0.5)],
)
def test_number_spellings(text, value):
    assert parse_number(text) == value


@pytest.mark.parametrize("text", ["1_000", "inf", "1.2.3", "1,23,4", "0x10", "12 3"])
def test_what_only_python_takes_for_a_number_is_refused(text):
    with pytest.raises(ValueError, match="not a number"):
        parse_number(text)


def test_the_other_cells_settle_three_decimals(saved):
    for text in (
        "x;y\n1,234;2,5\n",
        "x;y\n1,234;2\n",
        'x,y\n"1,234","2,5"\n',
        "x;y\n1.234;2\n",
        'y,x\n"2,5",1.234\n0.5,1\n',
    ):
        assert next(iter(read_table(saved(text), ["x"]))).number("x") == 1.234


def test_one_column_may_hold_commas(saved):
    assert [r["image"] for r in read_table(saved('image\nSmith, J.png\n"a,b.png"\n'), ["image"])] == [
        "Smith, J.png",
        "a,b.png",
    ]


def test_a_grid_has_any_header_and_can_keep_empty_rows(saved):
    grid = read_grid(saved("a;b\nx;y\n1,5;NaN\n;\n\n2;3\n"))
    assert [row.line for row in grid] == [1, 2, 3, 6]
    assert [row.line for row in grid.rows(keep_empty=True)] == [1, 2, 3, 4, 6]
    assert grid.number("1,5", 3) == 1.5 and math.isnan(grid.number("NaN", 3))


def test_paths_start_at_the_table_and_may_mix_slashes(saved, tmp_path):
    table = read_table(saved(f"image\nx\\y/a.png\n../b.png\n{tmp_path / 'c.png'}\n"), ["image"])
    assert [record.path() for record in table] == [
        tmp_path / "x/y/a.png",
        tmp_path.parent / "b.png",
        tmp_path / "c.png",
    ]


@pytest.mark.parametrize(
    ("name", "message"), [("MAX_TABLE_ROWS", "more than 2 rows"), ("MAX_TABLE_BYTES", "the limit")]
)
def test_limits(saved, monkeypatch, name, message):
    monkeypatch.setattr(tables, name, 2)
    with pytest.raises(InputError, match=message):
        read_grid(saved(CLEAN))


def test_written_text_stays_text_and_numbers_stay_numbers(tmp_path):
    row = ["=cmd|x", "@a", "+b", "-c", " =d", "-0.5", -0.25, np.float32(0.1), math.nan, None, 3, -1e-9]
    write_table(tmp_path / "t.csv", ["=a", *"bcdefghijkl"], [row])
    with (tmp_path / "t.csv").open(newline="") as file:
        header, cells = csv.reader(file)
    assert header[0] == "'=a"
    assert cells == ["'=cmd|x", "'@a", "'+b", "'-c", "' =d", "-0.5", "-0.25", "0.1", "", "", "3", "0.0"]


TEXT = st.text(st.sampled_from("=+-@'\",;\t|\n\r ä膝a1."), max_size=8).map(str.strip)


@settings(derandomize=True, max_examples=150, deadline=None, database=None)
@given(st.lists(st.tuples(TEXT, st.floats(-1e6, 1e6), TEXT), max_size=5))
def test_what_is_written_is_read_back(tmp_path_factory, rows):
    path, columns = tmp_path_factory.getbasetemp() / "round.csv", ["image", "x_px", "note"]
    write_table(path, columns, (dict(zip(columns, row, strict=True)) for row in rows))
    found = [(r["image"], r.number("x_px"), r["note"]) for r in read_table(path, ["image"])]
    assert found == [(image, round(x, 4), note) for image, x, note in rows]


def test_a_failed_write_leaves_the_old_file_and_nothing_else(tmp_path):
    def rows():
        yield [1]
        raise OSError("disk full")

    atomic.write_text(tmp_path / "new" / "t.csv", "old")
    with pytest.raises(OSError, match="disk full"):
        write_table(tmp_path / "new" / "t.csv", ["a"], rows())
    assert [path.read_text() for path in (tmp_path / "new").iterdir()] == ["old"]


def test_an_image_given_for_a_table_is_called_one(tmp_path):
    (tmp_path / "a.png").write_bytes(b"\x89PNG\r\n\x1a\n")
    with pytest.raises(InputError, match="is an image"):
        read_grid(tmp_path / "a.png")


@pytest.mark.parametrize(
    "column",
    [
        *(
            f"{name}\n0.143"
            for name in ("pixel_spacing_mm", "PixelSpacing", "Pixel size [mm]", "mm/px", "mm per pixel")
        ),
        "Pixel size (\u00b5m)\n143",
        "spacing_mm,pixel_size\n0.143,9",
        "ImagerPixelSpacing,spacing (mm/pixel)\n9,0.143",
    ],
)
def test_a_pixel_size_under_its_usual_names(saved, column):
    (record,) = read_table(saved("image," + column.replace("\n", "\na,")), ["image"], ["spacing_mm"])
    assert record.number("spacing_mm") == 0.143


@pytest.mark.parametrize(
    "names", ["pixel_size", "spacing", "ImagerPixelSpacing", "px/mm", "spacing_x_mm", "pixel_size_mm,mm_per_px"]
)
def test_an_unclear_pixel_size_is_refused_where_one_is_wanted(saved, names):
    path = saved(f"image,{names}\na,1\n")
    with pytest.raises(InputError, match=r"line 1: .* spacing_mm"):
        read_table(path, ["image"], ["spacing_mm"])
    assert read_table(path, ["image"]).columns == ("image", *names.split(","))


def test_a_results_table_s_carried_columns_are_no_pixel_size(saved):
    table = read_table(saved("image,pixel_size,spacing_x_mm,spacing_source\na,1,2,user\n"), ["image"], ["spacing_mm"])
    assert "spacing_mm" not in table.columns


def test_a_category_has_one_spelling_and_is_never_read_as_a_number():
    texts = ["placebo", "Placebo", "Placebo", "PLACEBO ", "low  dose", "Low\u00a0dose", "1.1", "1.10", "01.1"]
    assert category_spellings(["2.0", "2", "1,5", "1.5", "1.5"]) == {"2.0": "2", "2": "2", "1,5": "1.5", "1.5": "1.5"}
    spellings = category_spellings(texts)
    assert [spellings[text] for text in texts] == [*["Placebo"] * 4, *["Low\u00a0dose"] * 2, "1.1", "1.10", "01.1"]


def test_a_side_as_people_type_it():
    typed = ["Right.", "\uff32", "rechts", "Droite", "li.", "Izquierda", "左", "n.a."]
    assert list(map(parse_side, typed)) == [*["right"] * 4, *["left"] * 3, None]


@settings(derandomize=True, deadline=None, max_examples=40)
@given(st.lists(st.floats(-1e9, 1e9) | st.sampled_from([-1e-9, 100.0, 2e-5]), min_size=1), st.integers(0, 8))
def test_numbers_are_written_rounded_without_an_exponent_or_a_negative_zero(tmp_path_factory, numbers, decimals):
    path = tmp_path_factory.mktemp("numbers") / "a.csv"
    write_table(path, ["x"], ([number] for number in numbers), decimals=decimals)
    texts = path.read_text().split()[1:]
    assert list(map(float, texts)) == [round(number, decimals) for number in numbers]
    assert not any("e" in text or text == "-0.0" or text.endswith((".", "00")) for text in texts)
