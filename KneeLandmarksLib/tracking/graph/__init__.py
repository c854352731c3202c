"""The two-stage graph tracker: detections into tracklets, tracklets into tracks."""
