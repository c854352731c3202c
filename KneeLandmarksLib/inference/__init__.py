"""A model's networks, run with ONNX Runtime: where the structures of an image are, and their points. No anatomy."""
