"""Gives worker processes a decoder that crashes, hangs or chatters, according to a file's name."""

import sys

if "cohort.worker" in " ".join(sys.orig_argv):
    import ctypes
    import os
    import re
    import time

    from KneeLandmarksLib.files import images

    decode = images.read_radiograph

    def misbehave(path):
        mark = path.with_name(f".{path.name}.seen")
        first_time = not mark.exists()
        if "crash" in path.name or "hang" in path.name or "once" in path.name:
            mark.write_text(str(os.getpid()))
        if "crash" in path.name or ("crumbles_once" in path.name and first_time):
            ctypes.string_at(1)
        if "hang" in path.name:
            # Stuck in C with the interpreter's lock held, as a decoder would be.
            re.match(r"(a+)+$", "a" * 64 + "b")
        if "stalls_once" in path.name and first_time:
            time.sleep(600)
        if "chatter" in path.name:
            os.write(1, b"Patient Doe\n")
            os.write(2, b"Patient Doe\n")
        return decode(path)

    images.read_radiograph = misbehave
