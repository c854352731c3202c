"""AVI, MP4 and other video files, through PyAV."""

from __future__ import annotations

import io
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from ...core.errors import InputError
from ...core.radiograph import Radiograph
from ...files import atomic
from ...files.turns import Turn
from ..frames import NO_PIXELS, check_size
from .file_frames import FileFrames
from .packets import BARE_STREAMS, Packets

# Containers that hold their own frames. FFmpeg also opens playlists, which name other files and addresses.
_CONTAINERS = ("avi", "mov", "mp4", "matroska", "webm", "mpeg", "mpegts", "asf", "cine", *BARE_STREAMS)
# `sortdts` makes it read an AVI by its index, so that a damaged chunk does not shift the frames after it.
_OPTIONS = {"format_whitelist": ",".join(_CONTAINERS), "fflags": "+sortdts"}
# A decoder must report damage, and not paint over it with the frame before.
_STRICT = {"err_detect": "crccheck+explode"}
_DAMAGED = "The video is damaged there, or in a frame that they are predicted from."


def _av() -> Any:
    try:
        import av
    except ImportError:
        raise InputError("Video needs PyAV. Install the package with its `video` extra.") from None
    return av


class VideoFrames(FileFrames):
    """A video's frames, from the file at `path` or, if it is given, from `content`.

    A damaged frame keeps its place. It cannot be decoded, and neither can those that are predicted from it.
    """

    def __init__(self, path: Path, content: bytes | None = None) -> None:
        self._path, self._content, self.name = path, content, path.name
        try:
            with self._open() as container:
                if not container.streams.video:
                    raise InputError(f"{path} holds no video.")
                stream = container.streams.video[0]
                if stream.codec_context is None:
                    raise InputError(f"{path} has a codec that PyAV cannot decode.")
                self._stored_shape = (stream.codec_context.height, stream.codec_context.width)
                if not all(self._stored_shape):
                    raise InputError(f"{path} holds no frame that can be decoded.")
                check_size(self.name, stream.frames, self._stored_shape)
                self._packets, width_over_height = Packets(container, stream, self.name), stream.sample_aspect_ratio
        except _av().FFmpegError as error:
            raise InputError(
                f"{path} is no video, multi-frame DICOM file or TIFF stack that can be read: {error.strerror}. "
                "It is of another format, or its recording or copying was not finished."
            ) from None
        self.count, self._decoder_options = self._packets.frame_count, _STRICT
        if (first := self._first_frame()) is None:
            # Some encoders break a harmless rule in every key frame.
            self._decoder_options = {}
            first = self._first_frame()
        if first is not None and (matrix := first.side_data.get("DISPLAYMATRIX")):
            self.turn = Turn.of_matrix(*np.frombuffer(bytes(matrix), np.int32)[[0, 1, 3, 4]].tolist())
        self.shape = self.turn.shape(self._stored_shape)
        self.pixel_aspect = float(width_over_height or 1) ** (1 if self.turn.transposed else -1)

    def stated(self, index: int) -> Radiograph:
        return Radiograph(NO_PIXELS, pixel_aspect=self.pixel_aspect)

    def decode(self, index: int) -> np.ndarray:
        if (frame := next(self.read([index]))) is None:
            raise InputError(self.failure)
        return frame

    def read(self, indices: Iterable[int]) -> Iterator[np.ndarray | None]:
        """Yield the frames at these rising indices, in one pass; None for one that cannot be decoded."""
        indices, numbers = list(indices), self._numbers
        decoded = self._decode(self._packets.needed_for(indices, numbers), set())
        intact = set(numbers.tolist())
        number, frame = -1, None
        for index in indices:
            while number < index and index in intact:
                frame = next(decoded, None)
                number = self.count if frame is None else numbers[frame.pts]
            if number != index or frame is None or frame.is_corrupt:
                self.failure = _DAMAGED
                yield None
            elif (frame.height, frame.width) != self._stored_shape:
                self.failure = "The size of the video's frames changes."
                yield None
            else:
                deep = frame.format.components[0].bits > 8
                yield self.turn.pixels(frame.to_ndarray(format="gray16le" if deep else "gray"))

    @cached_property
    def _numbers(self) -> np.ndarray:
        """Each packet's frame number. Where frames depend on others, this takes a pass that finds the damage."""
        damaged: set[int] = set()
        order = []
        if not self._packets.keys.all():
            for frame in self._decode(np.ones(len(self._packets.keys), bool), damaged):
                order.append(frame.pts)
        return self._packets.frame_numbers(order, damaged)

    def _open(self) -> Any:
        source = str(self._path.absolute()) if self._content is None else io.BytesIO(self._content)
        av = _av()
        # Before version 19, PyAV refuses a title or comment that is not UTF-8 unless it is told otherwise.
        lenient = {"metadata_errors": "ignore"} if int(av.__version__.partition(".")[0]) < 19 else {}
        # As plain `options`, these would also go to the streams, which crashes PyAV 14.0 on an MPEG file.
        return av.open(source, container_options=_OPTIONS, **lenient)

    def _first_frame(self) -> Any:
        return next(self._decode(self._packets.keys, set()), None)

    def _decode(self, wanted: np.ndarray, damaged: set[int]) -> Iterator[Any]:
        """Yield the frames of the wanted packets, with the packet's position as `pts`. Failures go into `damaged`."""
        with self._open() as container:
            stream = container.streams.video[0]
            decoder, position = stream.codec_context, 0
            decoder.options, decoder.thread_count = dict(self._decoder_options), 1

            def frames_of(packet: Any) -> list[Any]:
                with suppress(_av().FFmpegError):
                    frames = [frame for frame in decoder.decode(packet) if frame.pts is not None]
                    damaged.update(frame.pts for frame in frames if frame.is_corrupt)
                    return frames
                damaged.add(position)
                return []

            last = np.flatnonzero(wanted).max(initial=-1)
            for position, packet in zip(range(last + 1), Packets.of(container, stream), strict=False):
                if not wanted[position]:
                    continue
                packet.pts, packet.dts = position, None
                yield from frames_of(packet)
                if position == last or not wanted[position + 1]:
                    yield from frames_of(None)
                    decoder.flush_buffers()


def write_video(path: Path, frames: Iterable[np.ndarray], *, frames_per_second: int = 30) -> None:
    """Write 8-bit grey or RGB frames of an even size: as Motion JPEG if the name ends in .avi, else as H.264 MP4."""
    av, avi = _av(), path.suffix.lower() == ".avi"
    with (
        atomic.replacing(path, durable=False) as partial,
        av.open(str(partial.absolute()), "w", "avi" if avi else "mp4") as container,
    ):
        options = {"qmin": "3", "qmax": "3"} if avi else {"preset": "ultrafast", "crf": "24"}
        stream = container.add_stream("mjpeg" if avi else "h264", frames_per_second, options=options)
        encoder = stream.codec_context
        encoder.pix_fmt = "yuvj420p" if avi else "yuv420p"
        for index, pixels in enumerate(frames):
            if index == 0:
                encoder.height, encoder.width = pixels.shape[:2]
            frame = av.VideoFrame.from_ndarray(pixels, format="gray" if pixels.ndim == 2 else "rgb24")
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
