"""The choices that go with a verdict, in review and in blinded reading."""

from __future__ import annotations

from KneeLandmarksLib.frontend import Limb, Rejection, examination_of

REASONS = (None, *Rejection)
# With the key that rejects for that reason.
REASON_TEXTS = [
    "No reason given",
    *(f"{reason.replace('_', ' ').capitalize()} ({key})" for key, reason in enumerate(Rejection, 1)),
]


def compartments(limb: Limb) -> list[str]:
    """Those that can have a verdict of their own."""
    return list(dict.fromkeys(each.compartment for each in examination_of(limb.knee).quantities if each.compartment))


def compartment_texts(limb: Limb) -> list[str]:
    """What a verdict can be about: the whole, or one of the `compartments`."""
    return [f"Whole {examination_of(limb.knee).noun}", *(f"Only {name}" for name in compartments(limb))]
