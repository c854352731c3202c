"""What people look at after a run: overlays, `report.html` and `change.csv`."""
