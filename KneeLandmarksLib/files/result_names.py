"""What the files of a results folder are called, for all who write or read them."""

KNEES_FILE, LANDMARKS_FILE, CHANGE_FILE = "knees.csv", "landmarks.csv", "change.csv"
REPORT_FILE, KEY_FILE, DATABASE_FILE = "report.html", "key.csv", "results.sqlite"
MARKUPS, OVERLAYS, SET_ASIDE = "markups", "overlays", "set_aside"
