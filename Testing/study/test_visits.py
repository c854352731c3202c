from itertools import pairwise

import pytest

from KneeLandmarksLib.core.errors import InputError
from KneeLandmarksLib.study.visits import read_visits, unclear_pair, years_between


def visits(*labels, column="visit"):
    return read_visits([{column: label} for label in labels], [column])


@pytest.mark.parametrize(
    "labels",
    [
        ("6 months pre-op", "3 months post-op"),
        ("1 year preop", "6m preoperative", "pre-op", "6 weeks postop", "1y after surgery"),
        ("12 months before injury", "3 months prior to injury", "1 month after injury"),
        ("preop_6m", "postop_3m", "postop_12m"),
        ("6 Monate vor OP", "3 Monate vor OP", "2 Wochen nach OP"),
        ("6 months pre-op", "post-op"),
        ("pre-injection", "post-injection"),
        ("week -2", "baseline", "week 1"),
        ("\u221212 months", "- 6 months", "minus 3 months", "0", "+1 month"),
        ("M-6", "M0", "M+3"),
        ("month-6", "month-12"),
        ("V-1", "V-2"),
        ("-2", "-1", "0", "1"),
        ("screening", "baseline", "12 months"),
        ("6 months before baseline", "Baseline", "3 months after baseline", "12 months"),
        ("baseline", "3 months post-op"),
        ("baseline", "0 months", "3 months"),
        ("pre-op", "post-op 1", "post-op 2"),
        ("2 years ago", "1 year ago", "baseline"),
    ],
)
def test_times_before_and_after_an_event_are_in_order(labels):
    found = visits(*labels)
    assert unclear_pair(found) is None
    assert all(one.order < other.order for one, other in pairwise(found))


@pytest.mark.parametrize(
    "labels",
    [
        ("6 months post-injury", "3 months post-op"),
        ("6 months", "3 months post-op"),
        ("baseline", "6 months pre-op"),
        ("baseline", "pre-op"),
        ("pre-op", "6 months post-injury"),
        ("screening", "week -2"),
        ("post-op", "6 weeks post-op"),
    ],
)
def test_times_from_two_events_have_no_order(labels):
    assert unclear_pair(visits(*labels))


@pytest.mark.parametrize("labels", [("M-6", "M12"), ("-3 months post-op",), ("6 months post injury, pre-op",)])
def test_a_label_that_reads_two_ways_is_refused(labels):
    with pytest.raises(InputError, match=labels[0]):
        visits(*labels)


def test_the_interval_spans_the_event():
    assert years_between(*visits("6 months pre-op", "3 months post-op")) == 0.75
    assert years_between(*visits("6 pre", "3 post", column="months")) == 0.75
    assert years_between(*visits("baseline", "18 months")) == 1.5
    assert years_between(*visits("baseline", "V2")) is None
    assert years_between(*visits("screening", "baseline")) is None
