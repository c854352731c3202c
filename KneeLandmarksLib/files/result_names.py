"""What the files of a results folder are called, for all who write or read them."""

from pathlib import Path

KNEES_FILE, LANDMARKS_FILE, CHANGE_FILE = "knees.csv", "landmarks.csv", "change.csv"
READINGS_FILE, FURTHER_LANDMARKS_FILE = "readings.csv", "further_landmarks.csv"
REPORT_FILE, KEY_FILE, DATABASE_FILE = "report.html", "key.csv", "results.sqlite"
MARKUPS, OVERLAYS, JOINTS, SET_ASIDE = "markups", "overlays", "joints", "set_aside"
BASELINE_FILE, OUTLINES_FILE, PLANS_FILE = "baseline.csv", "outlines.csv", "osteotomies.csv"
# These go with `knees.csv` and `landmarks.csv`, unless there is nothing to put in them or the name is taken.
FURTHER_TABLES = (OUTLINES_FILE, FURTHER_LANDMARKS_FILE, PLANS_FILE, READINGS_FILE)
STUDY_FILE, INVENTORY_FILE, REPEATS_FILE = "study.csv", "inventory.csv", "repeats.csv"
FLOW_FILE, FINDING_FLOW_FILE, STATISTICS_FILE = "flow.csv", "finding_flow.csv", "statistics.csv"
STUDY_FILES = (STUDY_FILE, INVENTORY_FILE, REPEATS_FILE, FLOW_FILE, FINDING_FLOW_FILE, STATISTICS_FILE)


def default_key(folder: Path) -> Path:
    """Where the key of a study or an anonymous folder lies unless the user names another file: beside the folder."""
    return folder.parent / f"{folder.name}.{KEY_FILE}"


def set_aside_beside(folder: Path) -> Path:
    """Where such a folder's edited files go when they must make way. What people typed in them is not fit to share."""
    return folder.parent / f"{folder.name}.{SET_ASIDE}"
