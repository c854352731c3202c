"""The manual's links lead somewhere, it has every command and option, and its Python examples run."""

import re
import shutil
from pathlib import Path

import pytest
from examinations.analytic_legs import plain_leg
from released import rows, unpack

import KneeLandmarksLib as kl
from KneeLandmarksLib import cli
from KneeLandmarksLib.bundled import SAMPLE
from KneeLandmarksLib.cohort.run import detect_cohort
from KneeLandmarksLib.examinations.knee.grade import GradeDoubt
from KneeLandmarksLib.measurement.leg.doubts import LegDoubt
from KneeLandmarksLib.measurement.measure import remeasure

ROOT = Path(__file__).parents[2]
DOCS = ROOT / "docs"
PAGES = [*sorted(ROOT.glob("*.md")), *sorted(DOCS.rglob("*.md"))]
CODE_BLOCK = re.compile(r"^```(\w*)\n(.*?)^```", re.DOTALL | re.MULTILINE)


def text_of(path):
    return path.read_text(encoding="utf-8")


def links_of(page):
    """The (file, anchor) of each link into the repository."""
    links = re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", CODE_BLOCK.sub("", text_of(page)))
    return [((page.parent / name).resolve() if name else page, anchor) for name, anchor in links]


def anchors_of(page):
    headings = re.findall(r"^#+ (.*)", CODE_BLOCK.sub("", text_of(page)), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def is_dead(path, anchor):
    return not path.exists() or bool(anchor and anchor not in anchors_of(path))


def test_no_link_is_dead():
    assert [(page.name, *link) for page in PAGES for link in links_of(page) if is_dead(*link)] == []


def test_the_start_page_leads_to_every_page_and_every_picture_is_shown():
    assert set(DOCS.rglob("*.md")) - {path for path, _ in links_of(DOCS / "index.md")} == {DOCS / "index.md"}
    assert set((DOCS / "images").iterdir()) - {path for page in PAGES for path, _ in links_of(page)} == set()


def test_the_pages_that_the_code_the_panel_and_cmake_name_exist():
    folders = (ROOT / name for name in ("KneeLandmarksLib", "KneeLandmarks", "Resources", "benchmarks", "tools"))
    suffixes = (".py", ".ui", ".html", ".js", ".json", ".toml", ".txt", ".md")
    files = [
        ROOT / "CMakeLists.txt",
        *(path for each in folders for path in each.rglob("*") if path.suffix in suffixes),
    ]
    links = [
        (path.name, *link) for path in files for link in re.findall(r"(docs/[\w/-]+\.md)#?([\w-]*)", text_of(path))
    ]
    assert links and [link for link in links if is_dead(ROOT / link[1], link[2])] == []


def test_the_scripts_and_modules_that_the_manual_names_exist():
    named = {name for page in DOCS.rglob("*.md") for name in re.findall(r"[\w/]+\.py\b", text_of(page))}
    folders = [
        ROOT / name for name in ("", "benchmarks", "tools", "KneeLandmarksLib", "KneeLandmarks/KneeLandmarksSlicer")
    ]
    assert [name for name in named if not any((folder / name).exists() for folder in folders)] == []


def test_every_command_and_option_is_in_the_reference(capsys):
    def words_of_help(*command):
        cli.main([*command, "--help"])
        text = capsys.readouterr().out
        further = re.findall(r"^    ([a-z][\w-]*)", text, re.MULTILINE)
        return {*re.findall(r"--[a-z-]+", text), *further}.union(*(words_of_help(*command, each) for each in further))

    words = words_of_help()
    assert {"train-margins", "--visits"} <= words
    assert words - set(re.findall(r"[\w-]+", text_of(DOCS / "reference" / "commands.md"))) == set()


@pytest.fixture(scope="module")
def inputs(tmp_path_factory):
    """What the examples take for granted: a film, a manifest, their results, labels and a study with two readers."""
    folder = tmp_path_factory.mktemp("manual")
    unpack(folder, "0.2.0")
    shutil.rmtree(folder / "results")
    shutil.copyfile(SAMPLE, folder / "film.dcm")
    (folder / "visits.csv").write_text("image,subject\nfilm.dcm,S\n")
    detect_cohort(folder / "visits.csv", folder / "results", jobs=1)
    points = [(knee.side, name, *point) for knee in kl.detect(SAMPLE) for name, point in knee.landmarks_px.items()]
    lines = [f"film.dcm,{side},{name},{x + 1},{y}" for side, name, x, y in points]
    (folder / "labels.csv").write_text("\n".join(["image,side,landmark,x_px,y_px", *lines]))
    return folder


def test_every_column_and_flag_is_in_the_reference(inputs):
    text = "".join(text_of(DOCS / "reference" / f"{name}.md") for name in ("results", "measurements", "flags"))
    names = [*rows(inputs / "results/knees.csv")[0], *rows(inputs / "results/landmarks.csv")[0], *kl.Reason]
    names += [*LegDoubt, *GradeDoubt]
    in_a_range = re.compile(r"subject|jsw_x\d+_mm|jsw_.*_share")
    assert [name for name in names if f"`{name}`" not in text and not in_a_range.fullmatch(name)] == []


# Slicer's example runs on its test host, and the one for tracking is the released manual's.
@pytest.mark.parametrize(
    "page",
    [page for page in PAGES if "```python" in text_of(page) and page.stem not in ("slicer", "track")],
    ids=lambda page: page.stem,
)
def test_the_python_examples_run(page, inputs, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(shutil.copytree(inputs, tmp_path / "work"))
    names = {}
    if page.stem == "monai":
        pytest.importorskip("monai")
    if page.stem == "osteotomy":
        # No synthetic film shows a whole leg, so the example gets a leg that is drawn from numbers.
        monkeypatch.setattr(kl, "detect", lambda image: [remeasure(plain_leg(hka=-7, mpta=80))])
    for language, code in CODE_BLOCK.findall(text_of(page)):
        if language == "python":
            exec(code, names)
    printed = capsys.readouterr().out.split()
    assert printed and "None" not in printed
    assert {row["side"] for row in rows(Path("results/knees.csv"))} == {"left", "right"}
