"""Training of the network that finds hips and ankles. `tools/train_legs.py` runs it."""
