"""Other people's DICOM programs, as Debian packages them. A test that needs one skips where it is absent."""

import json
import shutil
import socket
import subprocess
import urllib.request
from contextlib import contextmanager
from pathlib import Path
from xml.etree import ElementTree

import pytest
from cohort.support import wait_until

JARS = [Path("/usr/share/java", name) for name in ("pixelmed.jar", "Saxon-HE.jar")]


def program(name, package):
    if not (path := shutil.which(name) or shutil.which(name, path="/usr/sbin")):
        pytest.skip(f"{name} is not installed (Debian's {package})")
    return path


def output(*command):
    done = subprocess.run(list(map(str, command)), capture_output=True, timeout=300)
    return (done.stdout + done.stderr).decode(errors="replace")


def dciodvfy(file):
    return output(program("dciodvfy", "dicom3tools"), file).splitlines()


def pixelmed(file):
    """What its SR validator says. Java's own XSLT compiler takes half a minute over its rules, so Saxon does that."""
    java = program("java", "default-jre-headless")
    if not all(map(Path.exists, JARS)):
        pytest.skip("PixelMed is not installed (Debian's libpixelmed-java and libsaxonhe-java)")
    options = "-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", "-cp", ":".join(map(str, JARS))
    validator = "com.pixelmed.validate.DicomSRValidator"
    return output(java, *options, validator, file).splitlines()


def read_with_dcmtk(file):
    """A report as DCMTK understands it."""
    return ElementTree.fromstring(subprocess.check_output([program("dsr2xml", "dcmtk"), file]))


@contextmanager
def orthanc(folder):
    """A new archive that serves only this machine, without its DICOM port. Yields `ask(path, posted bytes)`."""
    command = program("Orthanc", "orthanc")
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    settings = {"HttpPort": port, "RemoteAccessAllowed": False, "DicomServerEnabled": False, "Plugins": []}
    settings |= {"StorageDirectory": str(folder), "IndexDirectory": str(folder), "SyncStorageArea": False}
    folder.mkdir()
    (folder / "orthanc.json").write_text(json.dumps(settings))
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))

    def ask(path, posted=None):
        with direct.open(f"http://127.0.0.1:{port}/{path}", posted, timeout=60) as reply:
            return json.load(reply) if "json" in reply.headers["Content-Type"] else reply.read()

    with (folder / "log").open("wb") as log:
        server = subprocess.Popen([command, folder / "orthanc.json"], stdout=log, stderr=log)
    try:
        wait_until(lambda: server.poll() is not None or b"Orthanc has started" in (folder / "log").read_bytes())
        assert server.poll() is None, (folder / "log").read_text()
        yield ask
    finally:
        server.kill()
        server.wait()
