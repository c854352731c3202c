import json
import re
import shutil
import subprocess
from urllib.parse import unquote

import pytest
from PIL import Image
from report.cohort_tables import as_rows, knee_row

from KneeLandmarksLib import InputError
from KneeLandmarksLib.examinations.examination import Examination
from KneeLandmarksLib.report.page import write_report
from KneeLandmarksLib.study.change import find_changes

HOSTILE = '</script><img src=x onerror="document.title=1">&amp;.dcm'


def page(folder, rows):
    rows, changes, problem = as_rows(rows), None, ""
    try:
        changes = find_changes(rows)
    except InputError as error:
        problem = str(error)
    write_report(folder / "report.html", rows, changes, problem)
    return (folder / "report.html").read_text(encoding="utf-8")


def words(html):
    """The page's text, without its style and scripts."""
    body = html.partition("<body>")[2].partition("<script")[0].replace("&nbsp;", " ")
    return " ".join(re.sub(r"<[^>]+>", " ", body).split())


def cards(html):
    return json.loads(re.search(r'id="data">(.*?)</script>', html)[1])["rows"]


def cohort():
    return [
        knee_row(6, image="sure.dcm", doubt=0.2),
        knee_row(4, image="unsure.dcm", doubt=0.8),
        knee_row(1, image="cut.dcm", doubt=0.1, status="review", reasons="cut_by_edge", message="Cut."),
        knee_row(5, image="seen.dcm", doubt=2, status="review", reasons="doubtful_fit", review="accepted"),
        knee_row(None, image="out.dcm", status="review", reasons="rejected", review="rejected"),
        {"image": "broken.dcm", "status": "error", "message": "The file is cut short."},
        {"image": "hand.dcm", "status": "no_knee"},
    ]


def test_the_least_trustworthy_come_first(tmp_path):
    names = [card["image"].removesuffix(".dcm") for card in cards(page(tmp_path, cohort()))]
    assert names == ["cut", "unsure", "sure", "seen", "out", "broken", "hand"]


def test_the_summary_counts_reasons_and_keeps_flagged_knees_out_of_the_means(tmp_path):
    text = words(page(tmp_path, cohort()))
    assert "2 ok 1 to review 1 accepted 1 rejected 1 without a knee 1 failed" in text
    assert "cut_by_edge The edge of the image cuts the joint. 1 20.0 %" in text
    assert "Medial width at x = 0.250 (mm) 3 5.00 1.00 5.00" in text
    assert "broken.dcm error The file is cut short." in text and "hand.dcm no_knee" in text


def test_the_methods_name_the_model_and_what_was_done(tmp_path):
    methods = words(page(tmp_path, cohort())).rpartition("Methods")[2]
    for fact in ("7 radiographs", "model knee-0123", "Duryea", "user (4 knees)", "Of 5 knees found, 2 (40.0 %)"):
        assert fact in methods


def test_a_mixed_cohort_shows_millimetres_and_shares_apart(tmp_path):
    text = words(page(tmp_path, [knee_row(4), knee_row(8, sized=False)]))
    assert "x = 0.250 (mm) 1 4.00" in text and "x = 0.250 (% of femoral width) 2 7.50" in text


def test_flags_are_shown_by_a_manifests_groups(tmp_path):
    rows = [
        knee_row(6 - grade, kl=grade, reasons="cut_by_edge" * (grade * i == 4)) for grade in (0, 4) for i in range(4)
    ]
    assert "0 4 0.0 % 6.00 6.00 6.00 0.00 4 4 25.0 % 2.00" in words(page(tmp_path, rows))


def test_change_is_summarised_and_its_refusal_is_shown(tmp_path):
    text = words(page(tmp_path, [knee_row(5, subject="a", visit="BL"), knee_row(4.5, subject="a", visit="24m")]))
    assert "after about 2 years 1 \u22120.50" in text
    text = words(page(tmp_path, [knee_row(subject="a", date="01/02/2020")]))
    assert "No change was computed" in text and "could be 2020-01-02 or 2020-02-01" in text


def test_another_scheme_gets_a_page_without_the_knees_measures(tmp_path):
    text = words(
        page(tmp_path, [{"image": "hip.png", "status": "ok", "model": "hips-1", "examination": Examination()}])
    )
    assert "1 structure in 1 image" in text and "hips-1" in text
    assert not re.search("Duryea|x = 0|Measurements", text)


def test_an_empty_cohort_gets_a_page(tmp_path):
    assert "0 knees in 0 images" in words(page(tmp_path, []))


def test_the_page_refers_to_nothing_outside_its_folder(tmp_path):
    html = page(tmp_path, [knee_row(overlay="overlays/a #1:b.jpg")])
    assert [card["overlay"] for card in cards(html)] == ["overlays/a%20%231%3Ab.jpg"]
    assert not re.search(r"https?:|src=\"|url\(|@import", html)


DRIVER = """<script>
window.addEventListener("load", () => {
  const steps = {}, shown = () => [...document.querySelectorAll("#cards .name b")].map((b) => b.textContent);
  const set = (id, value) => { byId(id).value = value; byId(id).dispatchEvent(new Event("input", {bubbles: true})); };
  const picture = document.querySelector("#cards img");
  picture.loading = "eager";
  picture.decode().finally(() => {
    Object.assign(steps, {first: shown(), picture: picture.naturalWidth, title: document.title});
    document.querySelector("#cards button").click();
    document.dispatchEvent(new KeyboardEvent("keydown", {key: "ArrowRight"}));
    steps.zoomed = byId("zoom").open && document.querySelector("#zoomed b").textContent;
    byId("next").click(); steps.second = shown();
    set("sort", "jsw_x250"); steps.narrowest = shown();
    set("find", "K77"); steps.found = shown();
    document.querySelector(".tile.error").click(); steps.failed = shown();
    document.body.textContent = "STEPS" + encodeURIComponent(JSON.stringify(steps)) + " ";
  });
});
</script>"""


def test_the_gallery_in_a_browser(tmp_path):
    browser = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
    if browser is None:
        pytest.skip("Chromium is not installed")
    Image.new("RGB", (20, 10)).save(tmp_path / "é #1.jpg")
    rows = [knee_row(2 + i / 100, image=f"k{i}", doubt=i / 200, overlay="é #1.jpg") for i in range(100)]
    rows[5] |= {"image": HOSTILE.replace("/", ""), "status": "review", "message": HOSTILE, "model": HOSTILE}
    html = page(tmp_path, [*rows, {"image": "broken", "status": "error", "message": HOSTILE}])
    assert HOSTILE not in html
    (tmp_path / "driven.html").write_text(html + DRIVER, encoding="utf-8")
    options = ["--headless", "--no-sandbox", "--disable-gpu", "--disable-background-networking", "--dump-dom"]
    options += [f"--user-data-dir={tmp_path / 'profile'}", "--virtual-time-budget=5000"]
    command = [browser, *options, (tmp_path / "driven.html").as_uri()]
    output = subprocess.run(command, capture_output=True, encoding="utf-8", timeout=180, check=True).stdout
    steps = json.loads(unquote(re.search(r"STEPS(%7B\S+)", output)[1]))
    assert steps["first"] == [HOSTILE.replace("/", ""), *(f"k{i}" for i in range(99, 52, -1))]
    assert (steps["picture"], steps["title"], steps["zoomed"]) == (20, "KneeLandmarks report", "k99")
    assert steps["second"][0] == "k52" and steps["narrowest"][:2] == ["k0", "k1"]
    assert (steps["found"], steps["failed"]) == (["k77"], ["broken"])
