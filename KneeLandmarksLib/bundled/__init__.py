"""What ships in the box: the trained model and a synthetic sample."""

from pathlib import Path

MODEL = Path(__file__).with_name("model")
SAMPLE = Path(__file__).with_name("synthetic_knees.dcm")
