"""AVI, MP4 and other video files, through PyAV."""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

from ...core.errors import InputError
from ...core.radiograph import Spacing
from ...files import atomic
from ..frames import MOST_FRAMES, check_size

# Containers that hold their own frames. FFmpeg also opens playlists, which name other files and addresses.
_OPTIONS = {"format_whitelist": "avi,mov,mp4,matroska,webm,mpeg,mpegts,asf,cine"}


def _av() -> Any:
    try:
        import av
    except ImportError:
        raise InputError("Video needs PyAV. Install the package with its `video` extra.") from None
    return av


class VideoFrames:
    """A video's frames, numbered by their time stamps, so that a damaged one does not shift those after it."""

    spacing: Spacing | None = None

    def __init__(self, path: Path) -> None:
        self._path, self.name = path, path.name
        av = _av()
        try:
            with av.open(str(path.absolute()), options=_OPTIONS) as container:
                if not container.streams.video:
                    raise InputError(f"{path} holds no video.")
                self._index(container, container.streams.video[0])
        except av.FFmpegError as error:
            raise InputError(
                f"{path} is no video, multi-frame DICOM file or TIFF stack that can be read: {error.strerror}."
            ) from None

    def _index(self, container: Any, stream: Any) -> None:
        if stream.codec_context is None:
            raise InputError(f"{self._path} has a codec that PyAV cannot decode.")
        self.shape: tuple[int, int] = (stream.codec_context.height, stream.codec_context.width)
        self.frames_per_second = float(stream.average_rate or 30)
        check_size(self.name, stream.frames, self.shape)
        stamps, keys, hidden = [], [], 0
        for packet in container.demux(stream):
            stamp = packet.dts if packet.pts is None else packet.pts
            hidden += packet.is_discard
            if packet.size and stamp is not None and not packet.is_discard:
                stamps.append(stamp)
                keys += [stamp] * packet.is_keyframe
            if len(stamps) > MOST_FRAMES:
                raise InputError(f"{self.name} has more than the limit of {MOST_FRAMES:,} frames. Cut it into parts.")
        # AVI has no time stamps of its own, so frames that are stored out of order can only be counted.
        self._counted = container.format.name == "avi" and stream.codec_context.has_b_frames
        ordered = np.unique(stamps)
        numbers = np.arange(len(ordered))
        self.count = len(ordered)
        if 1 < len(ordered) < (stated := stream.frames - hidden) and not self._counted:
            step = np.median(np.diff(ordered))
            first = min(ordered[0], stream.start_time or 0)
            on_grid = np.rint((ordered - first) / step).astype(int)
            if on_grid[-1] < stated and (np.diff(on_grid) > 0).all() and (step > 1 or container.format.name == "avi"):
                numbers, self.count = on_grid, max(on_grid[-1] + 1, int(stated) if step == 1 else 0)
        self._numbers = dict(zip(ordered.tolist(), numbers.tolist(), strict=True))
        self._keys = [] if self._counted else sorted((self._numbers[stamp], stamp) for stamp in keys)

    def read(self, indices: Iterable[int]) -> Iterator[np.ndarray | None]:
        """Yield the frames at these rising indices; None for one that cannot be decoded."""
        with _av().open(str(self._path.absolute()), options=_OPTIONS) as container:
            stream = container.streams.video[0]
            decoded = self._decode(container, stream)
            number, frame = -1, None
            for index in indices:
                key = bisect_right(self._keys, (index, np.inf)) - 1
                if key >= 0 and self._keys[key][0] > number + 12:
                    # To the key frame before, since a container may seek by another clock than the frames'.
                    container.seek(self._keys[max(key - 1, 0)][1], stream=stream)
                    decoded = self._decode(container, stream)
                while number < index:
                    number, frame = next(decoded, (self.count, None))
                yield self._grey(frame) if number == index else None

    def _decode(self, container: Any, stream: Any) -> Iterator[tuple[int, Any]]:
        counted = 0
        for packet in container.demux(stream):
            try:
                frames = packet.decode()
            except _av().FFmpegError:
                frames = [None] * self._counted
            for frame in frames:
                if self._counted:
                    yield counted, frame
                    counted += 1
                elif frame.pts in self._numbers:
                    yield self._numbers[frame.pts], frame

    def _grey(self, frame: Any) -> np.ndarray | None:
        if frame is None or frame.is_corrupt or (frame.height, frame.width) != self.shape:
            return None
        return frame.to_ndarray(format="gray16le" if frame.format.components[0].bits > 8 else "gray")


def write_video(path: Path, frames: Iterable[np.ndarray], *, frames_per_second: int = 30) -> None:
    """Write 8-bit grey or RGB frames of an even size: as Motion JPEG if the name ends in .avi, else as H.264 MP4."""
    av, avi = _av(), path.suffix.lower() == ".avi"
    with (
        atomic.replacing(path, durable=False) as partial,
        av.open(str(partial.absolute()), "w", "avi" if avi else "mp4") as container,
    ):
        options = {"qmin": "3", "qmax": "3"} if avi else {"preset": "ultrafast", "crf": "24"}
        stream = container.add_stream("mjpeg" if avi else "h264", frames_per_second, options=options)
        stream.pix_fmt = "yuvj420p" if avi else "yuv420p"
        for index, pixels in enumerate(frames):
            if index == 0:
                stream.height, stream.width = pixels.shape[:2]
            frame = av.VideoFrame.from_ndarray(pixels, format="gray" if pixels.ndim == 2 else "rgb24")
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
