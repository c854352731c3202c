"""What the files of a results folder and the columns of its `knees.csv` are called, for all who write or read them."""

KNEES_FILE, LANDMARKS_FILE, CHANGE_FILE = "knees.csv", "landmarks.csv", "change.csv"
REPORT_FILE, KEY_FILE, DATABASE_FILE = "report.html", "key.csv", "results.sqlite"
MARKUPS, OVERLAYS, SET_ASIDE = "markups", "overlays", "set_aside"

# A manifest's columns follow the leading ones, and the measurements come before the trailing ones.
LEADING_COLUMNS = ("image", "knee", "side", "status", "reasons", "message")
DESCRIBING_COLUMNS = ("spacing_x_mm", "spacing_y_mm", "spacing_source", "magnification", "model", "doubt")
TRAILING_COLUMNS = ("review", "reviewed_by", "edited", "edited_by", "markups", "overlay")
