"""From a radiograph to landmarked knees, with ONNX Runtime."""
