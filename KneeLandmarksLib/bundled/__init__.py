"""What ships in the box: the trained model, the further networks that every model may use, and a synthetic sample."""

from pathlib import Path

MODEL = Path(__file__).with_name("model")
NETWORKS = Path(__file__).with_name("networks")
SAMPLE = Path(__file__).with_name("synthetic_knees.dcm")
