"""A table's graded column: the scale, and the knee that each row grades."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from ...core.errors import InputError
from ...core.scheme import Scheme
from ...examinations import known_columns
from ...examinations.knee.grade import KL_GRADE
from ...examinations.own import check_name
from ...files.grades import KL, grade_in, grade_name
from ...files.inputs import Input, file_key, read_manifest
from ...files.result_names import KNEES_FILE
from ...files.tables import Record, Table, column_key, read_table
from ...results.key import coded_paths
from ..companion_tables import CompanionTables, is_test

# A reader sets a grade with one key.
_LARGEST_GRADE = 9
_LONGEST_NAME = 40


@dataclass(frozen=True)
class GradedRow:
    """One row that has a grade. `image` has the row's side, if it gives one."""

    image: Input
    grade: int

    @property
    def subject(self) -> str:
        """Whose knee it is. Without a `subject`, each image stands for a person."""
        return self.image.subject or str(self.image.path)


@dataclass(frozen=True)
class GradedColumn:
    """`name` is the grade's in results, `title` is the table's own, and `scale` holds its values in order."""

    table: Path
    name: str
    title: str
    scale: tuple[int, ...]
    knees: tuple[GradedRow, ...]


def read_graded(path: Path, column: str) -> GradedColumn:
    """The rows of a table, or of a results folder, that have a grade in `column` and are not of the `test` split.

    Of a results folder's grades, only those that a reader set count.
    """
    path, name = path / KNEES_FILE if path.is_dir() else path, grade_name(column)
    table = read_table(path, ["image"], [f"{name}_reviewed_by"])
    title, companions, paths = _column_of(table, column), CompanionTables([path]), coded_paths(path.parent)
    # A manifest's own column, which a results folder carries along, is a person's throughout.
    reader = f"{name}_reviewed_by" if title == f"{name}_grade" else ""
    knees: dict[tuple[str, str | None], GradedRow] = {}
    records: dict[int, Record] = {}
    for record, image in zip(table, read_manifest(path), strict=True):
        image = companions.complete(replace(image, path=paths.get(image.path, image.path)))
        if is_test(image) or not record.get(reader, True) or (grade := grade_in(record, title)) is None:
            continue
        if knees.setdefault((file_key(image.path), image.side), GradedRow(image, grade)).grade != grade:
            raise record.error("this knee has another grade further up; keep one, or tell two knees apart by `side`")
        records.setdefault(grade, record)
    if len(records) < 2:
        found = f"only the grade {min(records)}" if records else "no grade that a person gave"
        raise InputError(f"{path} has {found} in {title!r}, outside its test split. Training needs two grades or more.")
    for grade, record in records.items():
        if not 0 <= grade <= (largest := KL_GRADE.grades[-1] if name == KL else _LARGEST_GRADE):
            raise record.error(f"{title} {grade} is not from 0 to {largest}; leave the cell empty if there is no grade")
    scale = KL_GRADE.grades if name == KL else _scale(sorted(records), f"{path}: {title!r}")
    return GradedColumn(path, name, title, scale, tuple(knees.values()))


def check_grade_name(graded: GradedColumn, scheme: Scheme) -> None:
    """Refuse a column whose name cannot be a file's, or whose results could be taken for others."""
    if not 0 < len(graded.name) <= _LONGEST_NAME or graded.name == "grade":
        raise InputError(
            f"Rename the column {graded.title[:60]!r} after what it grades, such as kl or osteophytes, in at most "
            f"{_LONGEST_NAME} letters: the results' columns are named after it."
        )
    if graded.name != KL:
        check_name(graded.name)
        findings = {column.quantity.finding for column in known_columns().values()}
        check_name(graded.name, {*findings, *(each.name for each in scheme.measurements)})


def _column_of(table: Table, column: str) -> str:
    """The table's spelling of the column that the user named."""
    for same in (column_key, grade_name):
        matches = [name for name in table.columns if same(name) == same(column)]
        if len(matches) == 1:
            return matches[0]
    problem = "several columns for" if matches else "no column"
    raise InputError(f"{table.path} has {problem} {column!r}. Choose one of: {', '.join(matches or table.columns)}.")


def _scale(values: Sequence[int], source: str) -> tuple[int, ...]:
    """A gap is most often a code for "not graded", such as 9, which must not be learned as the worst grade."""
    if len(set(np.diff(values))) > 1:
        raise InputError(
            f"{source} has the grades {', '.join(map(str, values))}, with a gap. If one of them means that a knee was "
            "not graded, leave those cells empty; otherwise number the grades in a row."
        )
    return tuple(values)
