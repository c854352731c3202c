"""Training of the network that finds hips and ankles. `tools/rebuild_model.py` runs it."""
