import json
import re

from examinations.toy import TOY
from report.cohort_tables import knee_row, page

from KneeLandmarksLib.examinations.examination import Examination
from KneeLandmarksLib.record.reading import Judgement
from KneeLandmarksLib.record.record import Decisions, Rejection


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
    assert "3 usable 2 ok 1 to review 1 accepted 1 rejected 1 without a knee 1 failed" in text
    assert "cut_by_edge The edge of the image cuts the joint. 1 20.0 %" in text
    assert "Medial width at x = 0.250 (mm) 3 5.00 1.00 5.00" in text
    assert "broken.dcm error The file is cut short." in text and "hand.dcm no_knee" in text


def test_the_methods_name_the_model_and_what_was_done(tmp_path):
    methods = words(page(tmp_path, cohort())).rpartition("Methods")[2]
    for fact in ("7 radiographs", "model knee-0123", "Duryea", "user (4 knees)", "Of 5 knees found, 2 (40.0 %)"):
        assert fact in methods


def test_a_card_has_each_compartments_status_and_080_as_its_first_lateral_value(tmp_path):
    html = page(tmp_path, [knee_row(status="review", reasons="doubtful_margin", findings={"medial": ()})])
    assert cards(html)[0]["compartments"] == {"medial": "ok", "lateral": "review"}
    assert re.findall(r'"name":"(\w+_mm)"', html) == [
        "jsw_x250_mm",
        "jsw_x800_mm",
        "jsw_min_medial_mm",
        "jsw_min_lateral_mm",
    ]
    assert "x = 0.250 (mm) 1 5.00" in words(html) and "x = 0.800 (mm) 1 5.00" not in words(html)


def test_a_mixed_cohort_shows_millimetres_and_shares_apart(tmp_path):
    text = words(page(tmp_path, [knee_row(4), knee_row(8, sized=False)]))
    assert "x = 0.250 (mm) 1 4.00" in text and "x = 0.250 (% of femoral width) 2 7.50" in text


def test_flags_are_shown_by_a_manifests_groups(tmp_path):
    rows = [
        knee_row(6 - grade, kl=grade, reasons="cut_by_edge" * (grade * i == 4)) for grade in (0, 4) for i in range(4)
    ]
    assert re.search(r"0 4 0.0 % 4 6.00 \(n = 4\) .* 4 4 25.0 % 4 2.00 \(n = 4\)", words(page(tmp_path, rows)))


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


def group_rows(html, column):
    table = html.partition(f"means by <code>{column}</code>")[2].partition("</table>")[0]
    return [words(f"<body>{row}") for row in table.split("<tr>")[2:]]


def test_each_mean_of_a_group_has_its_own_n_and_missing_knees_are_counted(tmp_path):
    rows = [knee_row(4, site="a"), knee_row(5, site="a"), knee_row(9, site="a", sized=False)]
    rows += [knee_row(1, site="a", status="review", reasons="cut_by_edge"), knee_row(None, site="a")]
    rows += [{"image": "b.dcm", "status": "missing", "side": side, "site": "b"} for side in ("left", "right")]
    html = page(tmp_path, rows)
    first, second = group_rows(html, "site")
    assert first.startswith("a 5 0 20.0 % 4 4.50 (n = 2)") and first.endswith("0.00 (n = 3)")
    assert second.startswith("b 0 2 \u2013 0 \u2013 (n = 0)")
    assert "A further 2 knees were expected and not found." in words(html)


def test_groups_go_by_number_or_by_time(tmp_path):
    grades, visits = ["1.0", "", "10", "2,0", "0.0", "1", "-1", "x"], ["12m", "BL", "6m", "6m"] * 2
    html = page(tmp_path, [knee_row(kl=kl, visit=visit) for kl, visit in zip(grades, visits, strict=True)] * 3)
    assert [row.split()[0] for row in group_rows(html, "kl")] == ["-1", "0.0", "1", "2,0", "10", "x", "(empty)"]
    assert [row.split()[0] for row in group_rows(html, "visit")] == ["BL", "6m", "12m"]


def test_no_pixel_size_is_no_source_and_nor_is_another_factor(tmp_path):
    rows = [knee_row(spacing_source=f"user (calibrated by magnification {factor})") for factor in (1.2, 1.05, 1.1)]
    text = words(page(tmp_path, [*rows, knee_row(sized=False)]))
    assert "sources" not in text and "1 knee had no pixel size" in text
    assert "user (calibrated by magnification 1.05 to 1.2) (3 knees)." in text
    assert "2 sources" in words(page(tmp_path, [*rows, knee_row(), knee_row(sized=False)]))


def test_the_methods_describe_no_width_if_the_model_gave_none(tmp_path):
    methods = words(page(tmp_path, [knee_row(measurements={"jlca_deg": 2.0})])).rpartition("Methods")[2]
    assert "16 landmarks" in methods and "convergence angle" in methods and "Duryea" not in methods


def test_a_grade_has_a_bar_for_each_value_and_is_trusted_apart_from_the_widths(tmp_path):
    def graded(grade, doubts=(), **cells):
        row = knee_row(examination=TOY, findings={"toy": doubts}, **cells)
        return row | {"measurements": row["measurements"] | {"toy_grade": grade}}

    text = words(page(tmp_path, [graded(1), graded(3, ("faint",)), graded(2, status="review", reasons="cut_by_edge")]))
    bars = "0.5 to 1.5: 1 usable, 0 to review 1.5 to 2.5: 1 usable, 0 to review 2.5 to 3.5: 0 usable, 1 to review"
    assert f"{bars} 0 1 2 3 4 " in text
    assert "Knees 0 (0.0 %) 1 (50.0 %) 1 (50.0 %) 0 (0.0 %) 0 (0.0 %) 2 0 1" in text and "Toy grade 2 1.50" not in text
    assert "Toy grade 3 2 1 (33.3 %) 0 The toy is faint. faint , 1" in text


def test_rejections_are_counted_by_reason(tmp_path):
    decisions = Decisions(verdicts={"landmarks": Judgement("rejected", rejection=Rejection.BAD_FILM)})
    rows = [knee_row(None, status="review", decisions=decisions)] * 2 + cohort()
    assert "bad film 2 no reason given 1" in words(page(tmp_path, rows))
