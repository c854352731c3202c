"""A video's packets, in the order in which they are decoded: which frame each holds, and which others it needs."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterator, Sequence
from itertools import pairwise
from typing import Any

import numpy as np

from ...core.errors import InputError
from ..frames import MOST_FRAMES

# Video without a container, as DICOM may hold it.
BARE_STREAMS = ("h264", "hevc", "mpegvideo")
# In place of a frame number. A packet that is not shown, as at the start of a trimmed video, may still be needed.
_DAMAGED, _NOT_SHOWN = -1, -2
# An encoder moves a frame at most this many places from the order of display.
_MOST_REORDERED = 16
# More bytes than this between two packets of an AVI or MKV file are no header: the reader has skipped damage.
_LARGEST_HEADER_BYTES = 64
# These codecs allow a run of zeros only before a start code.
_WITH_START_CODES = ("h264", "hevc", "mpeg1video", "mpeg2video", "mpeg4")
# These codecs end a frame's data with a set bit, so its last byte is never zero.
_WITH_STOP_BIT = ("h264", "hevc", "mpeg4")


class Packets:
    """The index of one video stream. Frames are numbered by their time stamps, so a lost one does not shift the rest.

    A packet's position counts from 0 in the order of the file. `keys` says which packets hold key frames.
    """

    def __init__(self, container: Any, stream: Any, name: str) -> None:
        self._kind = kind = container.format.name.partition(",")[0]
        zeros, end = _impossible_zeros(stream.codec_context.codec), 0
        rows: list[tuple[Any, ...]] = []
        # The positions before which the reader may have lost packets.
        breaks: set[int] = set()
        for packet in container.demux():
            if kind in ("avi", "matroska") and packet.size and packet.pos - end > _LARGEST_HEADER_BYTES:
                breaks.add(len(rows))
            end = (packet.pos or 0) + packet.size
            if packet.size and packet.stream.index == stream.index:
                data, stated = bytes(packet), (packet.is_keyframe, packet.is_discard, packet.is_corrupt)
                zeroed = bool(zeros and zeros.search(data))
                rows.append((packet.pts, packet.dts, *stated, zeroed, not any(data[:8]), data[-1] == 0))
            if len(rows) > MOST_FRAMES:
                raise InputError(f"{name} has more than the limit of {MOST_FRAMES:,} frames. Cut it into parts.")
        if not rows:
            raise InputError(f"{name} holds no frames.")
        shown_at, decoded_at, *flags = np.array(rows, float).T
        self.keys, self._hidden, self._damaged, zeroed, starts_with_zeros, ends_in_zero = (flag > 0 for flag in flags)
        self.keys[0] |= not self.keys.any()
        if zeroed.mean() < 0.5:  # Else the encoder pads its packets.
            self._damaged |= zeroed
            # The zeros may start in the last few bytes of a packet, too few to show as a run or to stop the decoder.
            self._damaged[:-1] |= ends_in_zero[:-1] & zeroed[1:]
        if stream.codec_context.codec.name in _WITH_STOP_BIT and ends_in_zero.mean() < 0.5:
            self._damaged |= ends_in_zero
        if not self.keys.all():  # Zeros in a frame's header read as the mark of a key frame.
            self.keys[1:] &= ~self._damaged[1:]
        if kind in ("matroska", "mpeg"):  # A frame's time stamp lies among its data, and may be zeroed with them.
            untimed = self._damaged & starts_with_zeros if kind == "matroska" else shown_at < decoded_at[0]
            self._hidden |= untimed
            breaks.update((np.flatnonzero(untimed) + 1).tolist())
        if kind in ("mpeg", "mpegts") and len(rows) > 1:
            steps = np.diff(decoded_at)
            breaks.update((np.flatnonzero(steps > 1.5 * np.median(steps)) + 1).tolist())
        # AVI has no time stamps of its own, so frames that are stored out of order can only be counted.
        stamps = decoded_at if kind == "avi" else shown_at
        timed = kind not in BARE_STREAMS and not np.isnan(stamps).any()
        self._counted = not timed or (kind == "avi" and stream.codec_context.has_b_frames)
        self._numbers, self.frame_count = np.arange(len(rows)), len(rows)
        if timed:
            self._number_by_time(stamps, stream, breaks - {0})

    @staticmethod
    def of(container: Any, stream: Any) -> Iterator[Any]:
        """Yield the stream's packets, by position."""
        return (packet for packet in container.demux(stream) if packet.size)

    def _number_by_time(self, stamps: np.ndarray, stream: Any, breaks: set[int]) -> None:
        """Leave a place for each missing frame, if the stated count or a break in the file shows that there was one."""
        ordered, ranks = np.unique(stamps[~self._hidden], return_inverse=True)
        numbers, self.frame_count = np.arange(len(ordered)), len(ordered)
        stated = stream.frames - self._hidden.sum()
        if len(ordered) > 1 and (len(ordered) < stated or (breaks and not stream.frames)):
            steps = np.diff(ordered, prepend=min(ordered[0], stream.start_time or 0) if stream.frames else ordered[0])
            step = np.median(steps[1:])
            on_grid = np.cumsum(np.rint(steps / step)).astype(int)
            fits = on_grid[-1] < (stated if stream.frames else MOST_FRAMES) and (np.diff(on_grid) > 0).all()
            if fits and (step > 1 or self._kind in ("avi", "matroska")):
                numbers, self.frame_count = on_grid, max(on_grid[-1] + 1, int(stated) if step == 1 else 0)
        self._numbers[~self._hidden], self._numbers[self._hidden] = numbers[ranks], _NOT_SHOWN
        missing = np.setdiff1d(np.arange(self.frame_count), numbers)
        for position in breaks:
            near = self._numbers[max(position - 2, 0) : position + 1]
            if len(missing) and np.abs(missing - near[:, None]).min() <= _MOST_REORDERED:
                self._damaged[position - 1] = True

    def frame_numbers(self, order: Sequence[int], damaged: Collection[int]) -> np.ndarray:
        """Each packet's frame number, negative if it is damaged or may be predicted from one that is.

        `order` has the positions as the decoder gave their frames, and `damaged` those that it failed on.
        """
        positions, numbers = np.arange(len(self.keys)), self._numbers.copy()
        broken = np.isin(positions, list(damaged)) | self._damaged
        if (
            self._kind in BARE_STREAMS
        ):  # Nothing tells how many frames the damage took, and so which the later ones are.
            broken = np.logical_or.accumulate(broken)
        if self._counted and len(order):
            # The packets from a key frame to the next hold the same frames in another order, known only if all is well.
            given = np.array(list(dict.fromkeys(order)))
            for start, stop in pairwise([*np.flatnonzero(self.keys).tolist(), len(positions)]):
                shown = given[(start <= given) & (given < stop)]
                numbers[start:stop] = _NOT_SHOWN
                numbers[shown] = self._numbers[stop - len(shown) : stop]
                # Damage just after a group can also make the decoder drop the group's last frames.
                reach = stop + _MOST_REORDERED if len(shown) < stop - start else stop
                broken[start] |= broken[start:reach].any()
        keys = np.flatnonzero(self.keys)
        group = np.searchsorted(keys, positions, side="right") - 1
        # A frame that is shown before its key frame is predicted from the group before, too.
        group -= (numbers >= 0) & (numbers < numbers[keys[group]])
        last_broken = np.maximum.accumulate(np.where(broken, positions, -1))
        return np.where((group < 0) | (last_broken >= keys[group]), _DAMAGED, numbers)

    def needed_for(self, indices: Sequence[int], numbers: np.ndarray) -> np.ndarray:
        """Which packets must be decoded for these frames: their own groups, and what is intact of the groups before."""
        keys, needed = np.flatnonzero(self.keys), np.isin(numbers, indices)
        for position in [] if self.keys.all() else np.flatnonzero(needed):
            group = int(np.searchsorted(keys, position, side="right")) - 1
            before, start = keys[max(group - 1, 0)], keys[group]
            needed[before:start] |= numbers[before:start] != _DAMAGED
            needed[start:position] = True
        return needed


def _impossible_zeros(codec: Any) -> re.Pattern[bytes] | None:
    """Finds the zeros that a lost sector reads as, and that often decode without an error."""
    if codec.name in _WITH_START_CODES:
        return re.compile(bytes(8) + rb"(?![\x00\x01])")
    return re.compile(bytes(256)) if codec.lossy and not codec.intra_only else None
