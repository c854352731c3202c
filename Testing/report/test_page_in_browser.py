"""The report as its reader uses it, in one launch of the Chromium that is installed."""

from xml.etree import ElementTree

import pypdfium2
import pytest
from examinations.toy import TOY
from PIL import Image, ImageColor
from playwright.sync_api import expect
from report.cohort_tables import as_rows, knee_row, page
from study.films import REPLACED, film, published, study

from KneeLandmarksLib.examinations.knee import KneeExamination
from KneeLandmarksLib.record.reading import Judgement
from KneeLandmarksLib.record.record import Decisions, Rejection
from KneeLandmarksLib.report.page import write_report
from KneeLandmarksLib.report.study_section import study_context
from KneeLandmarksLib.study import outcomes

HOSTILE = '<img src=x onerror="document.title=1">&amp;<script>'
LAPTOP, PHONE = {"width": 1366, "height": 700}, {"width": 390, "height": 780}


def cohort():
    """110 knees k0 to k109 of rising width and doubt, and a few of every special kind."""
    rows = [
        knee_row(
            2 + i / 100, image=f"k{i}", doubt=i / 200, overlay="é #1.jpg", site=["St Mary", "Oulu"][i % 2], kl=i % 5
        )
        for i in range(110)
    ]
    # Its share of the femoral width is among the largest.
    rows.append(knee_row(1.5, femoral_mm=20, image="small", doubt=0))
    rows.append(knee_row(0.5, sized=False, image="unsized", doubt=0))
    for image, visit, width, femoral_mm in (("b", "48m", 4, 80), ("c", "BL", 5, 80), ("a", "12m", 4.8, 90)):
        rows.append(knee_row(width, femoral_mm=femoral_mm, image=image, subject="Ann #1", visit=visit, doubt=0))
    rows.append({"image": "b", "status": "missing", "side": "left", "subject": "Ann #1", "visit": "48m"})
    rows.append(knee_row(3, image="c", number=2, side="left", subject="Ann #1", visit="BL", doubt=0))
    rows.append(knee_row(3, image="graded", examination=TOY, findings={"toy": ("too_faint",)}, doubt=0))
    rows[-1]["measurements"]["toy_grade"] = 3.0
    rejected = Judgement("rejected", rejection=Rejection.BAD_FILM, reviewer=HOSTILE)
    decisions = Decisions({"T0": HOSTILE}, {"landmarks": rejected}, comment=f"moved {HOSTILE}")
    rows.append(knee_row(None, image="out", status="review", decisions=decisions, subject=HOSTILE, model=HOSTILE))
    rows.append({"image": HOSTILE, "status": "error", "message": f"</script>{HOSTILE}", HOSTILE: HOSTILE})
    return rows


@pytest.fixture(scope="module")
def tab(browser, tmp_path_factory):
    folder = tmp_path_factory.mktemp("report")
    Image.new("RGB", (20, 12)).save(folder / "é #1.jpg")
    page(folder, cohort())
    return browser.new_page(), (folder / "report.html").as_uri()


@pytest.fixture
def report(tab):
    """The page as it opens. It must raise no error, run no text of a user's, and ask for nothing but its own files."""
    (view, address), faults = tab, []
    view.on("pageerror", faults.append)
    view.on("request", lambda request: request.url.startswith(("file:", "data:")) or faults.append(request.url))
    view.set_viewport_size(LAPTOP)
    view.goto("about:blank")
    view.goto(address)
    yield view
    assert (faults, view.title()) == ([], "KneeLandmarks report")


def shown(scope):
    return scope.locator(".card:visible .name b").all_text_contents()


def search(report, text):
    report.fill("#find", text)
    return shown(report)


def test_the_least_trustworthy_come_first_a_page_at_a_time(report):
    assert shown(report) == ["graded", *(f"k{i}" for i in range(109, 62, -1))]
    assert report.locator("#cards img").first.evaluate("image => image.naturalWidth") == 20
    report.click("#gallery footer >> text=Next")
    assert shown(report)[0] == "k62"
    expect(report.locator(".card").first).to_be_in_viewport(ratio=1)


def test_a_sort_keeps_to_the_unit_that_it_names_and_shows(report):
    report.select_option("#sort", label="least x = 0.25 (mm)")
    assert shown(report)[:3] == ["small", "k0", "k1"]
    expect(report.locator("#unsorted")).to_contain_text("2 with no value")
    report.check("#reverse")
    assert shown(report)[:2] == ["c", "a"]
    report.select_option("#sort", label="least x = 0.25 (%)")
    assert shown(report)[0] == "small"
    expect(report.locator(".card dd").first).to_have_text("7.50 %")


def test_cards_name_and_are_found_by_a_manifests_columns(report):
    assert search(report, "K77") == ["k77"]
    expect(report.locator(".facts")).to_have_text("site Oulu · kl 2")
    assert search(report, 'site="st mary" kl=4.0') == [f"k{i}" for i in range(104, 0, -10)]
    assert search(report, "oulu k10") == ["k109", "k107", "k105", "k103", "k101"]
    assert search(report, "visit=12m") == ["a"] and search(report, "visit=12") == []
    assert search(report, "moved") == ["out"]


@pytest.mark.parametrize("size", [LAPTOP, PHONE])
def test_a_new_sort_or_search_scrolls_to_its_first_result(report, size):
    report.set_viewport_size(size)
    assert report.evaluate("document.documentElement.scrollWidth") <= size["width"]
    for act in (lambda: report.select_option("#sort", "image"), lambda: report.fill("#find", "oulu")):
        report.locator(".card").nth(30).scroll_into_view_if_needed()
        act()
        expect(report.locator(".card").first).to_be_in_viewport(ratio=1)


def test_the_enlarged_view_steps_and_keeps_the_place(report):
    report.locator("#cards button").nth(45).click()
    zoom = report.locator("#zoom")
    zoom.get_by_text("Next").click()
    report.keyboard.press("ArrowRight")
    assert shown(zoom) == ["k62"]
    for part in (zoom.get_by_text("49 of 118"), zoom.get_by_text("femoral margin"), zoom.locator("img")):
        expect(part).to_be_in_viewport(ratio=0.99)
    report.keyboard.press("Escape")
    expect(report.get_by_alt_text("Overlay of k62").first).to_be_in_viewport()
    expect(report.locator("#cards button").first).to_be_focused()


def test_a_flagged_pair_leads_to_its_subjects_visits_in_order(report):
    report.click("#change a:has-text('femoral_width_differs')")
    assert shown(report) == ["a"]
    report.click("text=Change from visit BL")
    right, left = (report.locator(f"[data-side={side}]") for side in ("right", "left"))
    expect(right).to_be_visible()
    assert (shown(right), shown(left)) == (["c", "a", "b"], ["c", "b"])
    expect(right.locator(".pair dd").nth(5)).to_contain_text("\u22121.00")
    expect(left.locator(".badge.missing")).to_be_visible()
    (x0, y0), (x1, y1), (x2, y2) = right.locator("circle").evaluate_all(
        "points => points.map((point) => [point.cx.baseVal.value, point.cy.baseVal.value])"
    )
    assert ((x1 - x0) / (x2 - x0), (y1 - y0) / (y2 - y0)) == pytest.approx((12 / 48, 0.2), abs=0.01) and y2 > y0
    assert right.locator("svg .waiting").count() == 1
    report.go_back()
    expect(right).to_be_hidden()
    for _ in range(2):
        report.click("#pairs a")
        expect(report.locator("#subject-title")).to_have_text("subject Ann #1")
        report.click("#subject >> text=Close")
        expect(report.locator("#pairs")).to_be_in_viewport()


def test_rejections_findings_and_failures_are_told_with_users_text_as_text(report):
    report.click("#rejections a")
    expect(report.locator(".card p.review")).to_have_text(
        f"Rejected by {HOSTILE}: bad film. Edited by {HOSTILE}. “moved {HOSTILE}”"
    )
    report.click(".facts a")
    expect(report.locator("#subject-title")).to_have_text(f"subject {HOSTILE}")
    report.keyboard.press("Escape")
    report.click("#findings a")
    expect(report.locator("#cards .message")).to_have_text("Toy grade to review: Too faint.")
    expect(report.locator("#cards dd").last).to_have_text("3?")
    report.click(".tile.error")
    assert shown(report) == [HOSTILE]
    report.select_option("#show", "unusable")
    assert shown(report) == ["out"]


def test_a_printout_has_every_table_knee_and_colour(report):
    sheets = list(pypdfium2.PdfDocument(report.pdf(format="A4")))
    texts = [sheet.get_textpage().get_text_bounded() for sheet in sheets]
    text = " ".join(" ".join(texts).split())
    assert "Plateau width (mm)" in text and "1\u201348 of 118. The other 70 are listed" in text
    assert all(f"k{i} " in text for i in range(110))
    legend = next(sheet for sheet, words in zip(sheets, texts, strict=True) if "femoral margin" in words)
    colours = {colour for _, colour in legend.render().to_pil().convert("RGB").getcolors(10**6)}
    assert ImageColor.getrgb(TOY.curves["femoral_margin"].colour) in colours
    assert report.locator("details[open]").count() == 1


def test_a_filter_takes_a_range_or_a_findings_status_and_outlives_a_reload(report):
    report.select_option("#where", label="x = 0.25 (mm)")
    report.fill("#least", "2.5")
    report.fill("#most", "2.53")
    assert search(report, "site=st mary") == ["k52", "k50"]
    report.reload()
    assert shown(report) == ["k52", "k50"] and report.input_value("#least") == "2.5"
    report.click(".tile.usable")
    report.select_option("#show", "ok:toy")
    assert shown(report) == []
    report.select_option("#show", "dropped:medial")
    assert shown(report) == ["out"]


def test_a_figure_is_saved_as_an_svg_that_stands_alone(report):
    with report.expect_download() as saving:
        report.locator("#measurements .save").first.click()
    picture = ElementTree.parse(saving.value.path())
    assert saving.value.suggested_filename == "medial_width_at_x_0.250_mm.svg"
    assert "Medial width at x = 0.250 (mm)" in "".join(picture.getroot().itertext())
    assert "rgb(59, 124, 196)" in {each.get("fill") for each in picture.findall(".//{*}rect")}


def test_many_sites_and_long_names_fit_the_printed_page(browser, tmp_path):
    arms = ["Usual_care_with_physiotherapy_and_education_" * 3, "Brace"]
    page(tmp_path, [knee_row(image=f"k{i}", site=i % 13 + 1, arm=arms[i % 2]) for i in range(26)])
    view = browser.new_page(viewport={"width": 703, "height": 1000})
    view.goto((tmp_path / "report.html").as_uri())
    view.emulate_media(media="print")
    view.evaluate("dispatchEvent(new Event('beforeprint'))")
    assert view.locator("details:has(code:text-is('site')) td.group").all_text_contents() == [
        str(n) for n in range(1, 14)
    ]
    assert view.evaluate("document.documentElement.scrollWidth") <= 703


def test_a_subjects_films_outside_the_windows_are_in_order_and_repeats_are_marked(browser, tmp_path):
    days = (0, 180, 3, 365)
    published(tmp_path, *(film(day, knee_row(visit={0: 0, 3: 0, 365: 12}.get(day, ""), days=day)) for day in days))
    view = browser.new_page()
    view.goto(f"{(tmp_path / 'report.html').as_uri()}#subject=s")
    assert shown(view.locator("#subject")) == ["0", "2", "1", "3"]
    assert view.locator("#subject .aside").all_text_contents() == ["repeat", "outside the windows"]


def test_a_study_shows_its_flow_its_statistics_and_its_methods(browser, tmp_path):
    films = []
    for subject, later in zip("abcd", (4.9, 4.7, 3.9, REPLACED), strict=True):
        films += [
            film(day, knee, subject=subject, columns={"": {"arm": HOSTILE}}) for day, knee in ((0, 5), (365, later))
        ]
    selection, knee = study(*films, months=(0, 12), group_by="arm"), KneeExamination()
    context = study_context(selection, knee, outcomes.flows(selection), outcomes.results(selection, knee))
    write_report(tmp_path / "report.html", as_rows([knee_row()]), study=context)
    view = browser.new_page(viewport=PHONE)
    view.goto((tmp_path / "report.html").as_uri())
    expect(view.locator("#flow .stage").last).to_have_text("Analysed3 patients, 3 knees")
    expect(view.locator("#flow .lost").last).to_have_text("joint replacement: 1 knee, 1 patient")
    everyone, group = (view.locator("#progression tr").nth(number).locator("td") for number in (2, 3))
    expect(everyone.nth(3)).to_have_text("\u22120.50 (\u22121.81 to 0.81)")
    expect(group.first).to_have_text(f"month 12, arm = {HOSTILE}")
    expect(view.locator("#study-methods")).to_contain_text("Of 4 filmed knees in 4 patients, 3 in 3 were analysed")
    assert view.evaluate("document.documentElement.scrollWidth") <= PHONE["width"]
