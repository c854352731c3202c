"""Visits, choices, exclusions and statistics, from rows whose values are given."""

from dataclasses import replace

import pytest
from report.cohort_tables import as_rows, knee_row
from study.films import FLAGGED, NO_KNEE, REPLACED, bones, film, study

from KneeLandmarksLib.core.errors import InputError
from KneeLandmarksLib.examinations.knee import KneeExamination
from KneeLandmarksLib.study import outcomes
from KneeLandmarksLib.study.change import find_changes
from KneeLandmarksLib.study.entries import Entry
from KneeLandmarksLib.study.schedule import Schedule
from KneeLandmarksLib.study.views import Kind, View


def right(*films, **design):
    """Each visit's name, and its exclusion or else the number of its film."""
    return {each.name: each.exclusion or int(each.image) for each in study(*films, **design).knees[0]}


def medial_changes(rows):
    return [each["medial"] for each in find_changes(as_rows(rows))]


def both(seed, mirrored=False):
    shapes = [0.0, 0.008][:: -1 if mirrored else 1]
    return [
        {"side": side, "bones": bones(seed, bend, side)} for side, bend in zip(("right", "left"), shapes, strict=True)
    ]


def test_a_window_reaches_a_quarter_of_the_way_to_the_nearest_visit():
    schedule = Schedule.of([6, 24])
    assert [schedule.visit_at(day) for day in (45, 46, 137, 228, 229, 593, 594, 867, 868)] == [
        *(0, None, 6, 6, None, None, 24, 24, None)
    ]
    assert Schedule.of([12, 24], 7).visit_at(560) == 24
    for months, window in (([-6], None), ([float("nan")], None), (None, 3), ([12], 0)):
        with pytest.raises(InputError):
            Schedule.of(months, window)


def test_without_planned_visits_a_recall_is_no_follow_up():
    assert right(film(100, FLAGGED), film(102, 5), film(500, 4.8), months=None) == {"0": 1, "1": 2}


def test_the_first_frontal_film_is_the_baseline_even_if_its_knee_was_missed():
    lateral = film(-300, NO_KNEE, view=View.LATERAL)
    assert right(lateral, film(0, NO_KNEE), film(360, 5)) == {"0": "not_found", "12": 2, "24": "no_film"}


def test_the_pixels_overrule_a_header_that_says_lateral_only_with_a_clear_knee():
    found = right(film(0, 5), film(360, 5, view=View.LATERAL), film(730, FLAGGED, view=View.LATERAL))
    assert found == {"0": 0, "12": 1, "24": "no_film"}


def test_pictures_without_dates_take_their_visits_from_a_manifest():
    films = [film(None, 5, label="baseline"), film(None, 4.8, label="1 year"), film(None, 4.5, label="24")]
    assert right(*films) == {"0": 0, "12": 1, "24": 2}
    assert study(*films).knees[0][2].of("landmarks").change.numbers["years"] == pytest.approx(2, abs=0.01)
    assert right(film(None, 4, label="V2"), film(None, 5, label="V1"), months=None) == {"V1": 1, "V2": 0}
    assert right(film(0, 5), film(500, 5, label="12 months"))["12"] == 1


def test_of_repeats_the_best_is_a_usable_one_in_the_usual_view_near_the_visit():
    films = [film(0, 6, view=View.FLEXED), film(0, 5), film(365, FLAGGED), film(440, 5), film(380, 5), film(730, 5)]
    assert right(*films) == {"0": 1, "12": 4, "24": 5}
    assert not any(each.of("landmarks").retests for each in study(*films).knees[0])
    assert study(film(0, 5), film(365, 4, view=View.FLEXED)).changes[0]["landmarks"].reasons == ("view_differs",)


def test_a_raw_and_a_processed_form_of_one_exposure_are_no_retest():
    baseline = study(film(0, 5, for_processing=True), film(0, 5, exposure="0"), film(1, FLAGGED)).knees[0][0]
    assert (baseline.image, baseline.of("landmarks").retests) == ("1", ())


def test_one_file_a_knee_and_a_knee_that_was_not_filmed():
    selection = study(film(0, 5), film(0, {"side": "left"}), film(365, 5), film(365, NO_KNEE, view=View.UNKNOWN))
    assert [each.exclusion for each in selection.knees[1]] == [None, "side_not_filmed", "no_film"]
    assert study(film(0, 5, sides=("right", "left"))).knees[1][0].exclusion == "not_found"


@pytest.mark.parametrize(("day", "expected"), [(365, "replaced_joint"), (550, 1)])
def test_a_replacement_is_an_endpoint_even_if_it_is_seen_between_visits(day, expected):
    films = [film(0, 5), film(370, 4), film(day, REPLACED)]
    assert right(*films) == {"0": 0, "12": expected, "24": "replaced_joint"}
    assert right(*films, film(730, 9))["24"] == "replaced_joint"


@pytest.mark.parametrize(
    ("day", "width", "plausible"), [(365, 6.6, False), (365, 6.4, True), (365, 2.7, False), (730, 2.7, True)]
)
def test_a_change_that_is_not_plausible_is_excluded_until_both_knees_are_accepted(day, width, plausible):
    assert (right(film(0, 5), film(day, width))[str(round(day / 30.4))] == 1) is plausible
    accepted = [film(when, knee_row(mm, review="accepted")) for when, mm in ((0, 5), (day, width))]
    assert study(*accepted).changes[0]["landmarks"].status == "ok"


def test_another_beam_angle_flags_the_pair_and_widens_its_uncertainty():
    rows = [knee_row(visit=visit, subject="s") for visit in "012"]
    for row, rim_mm in zip(rows, (3.0, 4.9, 5.1), strict=True):
        row["measurements"]["rim_distance_mm"] = rim_mm
    found = [(each.reasons, each.numbers["jsw_x250_change_uncertainty_mm"]) for each in medial_changes(rows)]
    assert found == [((), pytest.approx(1.645 * 0.45)), (("position_differs",), pytest.approx(1.645 * 0.8))]


def test_the_visit_called_baseline_is_the_baseline():
    rows = [knee_row(mm, visit=visit, subject="s") for visit, mm in (("screening", 6), ("baseline", 5), ("1 y", 4))]
    assert [each.numbers["jsw_x250_change_mm"] for each in medial_changes(rows)] == [-1]


@pytest.mark.parametrize("odd_one", [0, 1, 2])
@pytest.mark.parametrize(("knees", "reason"), [(both(2), "other_person"), (both(1, mirrored=True), "other_side")])
def test_the_film_that_disagrees_with_the_others_is_the_one_excluded(odd_one, knees, reason):
    films = [film(365 * visit, *(knees if visit == odd_one else both(1))) for visit in range(3)]
    for knee in study(*films).knees:
        assert [each.exclusion for each in knee] == [reason if visit == odd_one else None for visit in range(3)]
        assert not (knee[odd_one or 1].of("landmarks").change.numbers)
    films[odd_one][0]["confirmed"] = True
    assert right(*films) == {"0": 0, "12": 1, "24": 2}


@pytest.mark.parametrize(("bend", "expected"), [(0.005, "other_person"), (0.0, None)])
def test_a_strangers_other_knee_is_excluded_too_unless_it_matches_like_a_retake(bend, expected):
    own = [{"side": "right", "bones": bones(1)}, {"side": "left", "bones": bones(3, side="left")}]
    stranger = [{"side": "right", "bones": bones(2)}, {"side": "left", "bones": bones(3, bend, "left")}]
    knees = study(film(0, *own), film(365, *stranger)).knees
    assert [knee[1].exclusion for knee in knees] == ["other_person", expected]


@pytest.mark.parametrize(("knees", "reason"), [(both(2), "other_person"), (both(1, mirrored=True), "other_side")])
def test_an_implant_on_a_strangers_or_a_mirrored_film_ends_no_follow_up(knees, reason):
    left = study(film(0, *both(1)), film(365, knees[0], REPLACED | {"side": "left"}), film(730, *both(1))).knees[1]
    assert [each.exclusion for each in left] == [None, reason, None]
    assert [each.of("landmarks").change.status for each in left[1:]] == ["review", "ok"]


def test_one_knee_vouches_for_the_whole_of_a_shared_picture():
    shared = [knee | {"picture": "x"} for knee in both(1)]
    selection = study(film(0, *shared), film(365, both(1)[0]), film(0, *shared, subject="t"))
    assert [knee[0].exclusion for knee in selection.knees] == [None, None, "shared_picture", "shared_picture"]


def test_detects_change_table_flags_a_stranger_too():
    rows = [knee_row(visit=visit, subject="s", image=visit, bones=bones(seed)) for visit, seed in (("0", 1), ("1", 2))]
    assert medial_changes(rows)[0].reasons == ("other_person",)
    assert medial_changes([rows[0], rows[1] | {"Confirmed": "yes"}])[0].status == "ok"


def test_a_picture_under_two_patients_stays_with_the_one_whose_other_films_match():
    same = {"picture": "x", "bones": bones(1)}
    selection = study(film(0, same), film(365, {"bones": bones(1)}), film(0, same, subject="t"))
    assert [knee[0].exclusion for knee in selection.knees[::2]] == [None, "shared_picture"]


def test_the_flow_accounts_for_every_knee_and_patient():
    left = {"side": "left"}
    selection = study(
        *(film(0, 5, left, subject="a"), film(365, 4, left | FLAGGED, subject="a")),
        *(film(0, 5, left, subject="b"), film(365, REPLACED, subject="b")),
        *(film(0, 5, subject="c"), film(365, knee_row(femoral_mm=85), subject="c")),
    )
    selection.study.entries.append(Entry("9", "", Kind.OTHER_PART, "d"))
    found = [
        (vars(stage.remaining).values(), [vars(each).values() for each in stage.lost])
        for stage in outcomes.flow(selection)
    ]
    assert [(tuple(left), set(map(tuple, lost))) for left, lost in found] == [
        (("in_export", 4, None), set()),
        (("with_knee_film", 3, 5), {("no_knee_film", 1, None)}),
        (("usable_at_baseline", 3, 5), set()),
        (("usable_at_follow_up", 2, 2), {("needs_review", 0, 1), ("replaced_joint", 1, 1), ("side_not_filmed", 0, 1)}),
        (("analysed", 1, 1), {("femoral_width_differs", 1, 1)}),
    ]


@pytest.mark.parametrize(("people", "detectable", "progressors"), [(29, 1.96 * 0.45, 0), (30, 1.96 * 0.1, 15)])
def test_the_detectable_change_is_the_studys_own_if_it_has_enough_repeats(people, detectable, progressors):
    films = []
    for person in range(people):
        takes = ((0, 5), (2, knee_row(5.1, spacing_source="")), (365, 4.9), (730, 4.9 - 0.3 * (person % 2)))
        films += [film(day, width, subject=str(person)) for day, width in takes]
    selection = study(*films)
    results = outcomes.results(selection, KneeExamination())
    last = next(each for each in results if (each.column.name, each.visit) == ("jsw_x250_mm", "last"))
    assert (last.detectable.change, last.progressors) == (pytest.approx(detectable, rel=1e-3), progressors)
    assert last.rate.value == pytest.approx(-0.125, abs=0.004)
    stated = outcomes.results(
        replace(selection, study=replace(selection.study, progression_mm=0.05)), KneeExamination()
    )
    assert stated[0].progressors == people
