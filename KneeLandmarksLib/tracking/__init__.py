"""Landmarks through X-ray video, from one labelled frame (Mothes and Denzler, VISAPP 2017).

views = [open_frames("cam1.avi"), open_frames("cam2.avi")]  # or ArrayFrames(array)
labels = read_labels("first.csv", views)                    # or Labels(names, {0: points_px})
tracker = Tracker(views)
tracks = tracker.track(labels)
frame = tracks.least_certain_frames()[0]
tracks = tracker.track(labels.with_frame(frame, corrected_px))  # seconds: the detections are cached
write_results("out", tracks, views)

`tracker.py` sends each point one of two ways. With two calibrated views, a bone of three or more points goes to
`rigid/`, which fits its pose in 3D to its edges. All else goes to `image_tracker.py`, the paper's method: `detectors/`
propose, `graph/` links, `smoothing.py` and `appearance/` refine, and `verification.py` checks.
"""

from .appearance.priors import PRIORS
from .cameras import Camera
from .formats.dicom_frames import holds_video
from .formats.mayacam import read_camera
from .formats.point_tables import read_labels
from .formats.results import FILES, write_results
from .formats.sequences import open_frames
from .formats.skeletons import read_skeleton
from .frames import ArrayFrames, Frames, Progress
from .points import BonePoses, Labels, Mesh, Skeleton, State, Tracks
from .rigid.motion import relative_motion
from .tracker import Tracker, track

__all__ = [
    "FILES",
    "PRIORS",
    "ArrayFrames",
    "BonePoses",
    "Camera",
    "Frames",
    "Labels",
    "Mesh",
    "Progress",
    "Skeleton",
    "State",
    "Tracker",
    "Tracks",
    "holds_video",
    "open_frames",
    "read_camera",
    "read_labels",
    "read_skeleton",
    "relative_motion",
    "track",
    "write_results",
]
