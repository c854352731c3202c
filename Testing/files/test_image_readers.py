import gzip
import re
import struct
import zlib

import numpy as np
import pytest
import SimpleITK
from files.sample_files import ramp, write_dicom, write_volume
from PIL import Image, PngImagePlugin

from KneeLandmarksLib.core.errors import InputError
from KneeLandmarksLib.files.images import read_metadata, read_radiograph

VOLUMES = [".nrrd", ".nii", ".nii.gz", ".mha"]


def write(path, pixels):
    if path.suffix == ".dcm":
        return write_dicom(path, pixels)
    if path.suffix in (".png", ".jpg", ".tif", ".bmp"):
        Image.fromarray(pixels).save(path, quality=100) if path.suffix == ".jpg" else Image.fromarray(pixels).save(path)
        return path
    return write_volume(path, pixels)


@pytest.mark.parametrize("suffix", [".dcm", ".png", ".jpg", ".tif", ".bmp", *VOLUMES])
@pytest.mark.parametrize("name", ["001", "wrong.gif", "膝 Jyväskylä.dat"])
def test_formats_are_recognised_by_content(tmp_path, suffix, name):
    path = write(tmp_path / f"a{suffix}", ramp(8)).rename(tmp_path / name)
    film = read_radiograph(path)
    assert film.pixels.dtype == np.uint8 and film.spacing is None
    np.testing.assert_allclose(film.pixels.astype(int), ramp(8), atol=2 * (suffix == ".jpg"))
    assert read_metadata(path).shape == (48, 64)


@pytest.mark.parametrize("mode", ["L", "RGB"])
def test_a_bitmap_lies_where_slicers_reader_puts_it(tmp_path, mode):
    Image.fromarray(ramp(8)).convert(mode).save(tmp_path / "a.bmp", dpi=(254, 254))
    film, theirs = read_radiograph(tmp_path / "a.bmp"), SimpleITK.ReadImage(tmp_path / "a.bmp")
    np.testing.assert_array_equal(film.pixels, np.atleast_3d(SimpleITK.GetArrayFromImage(theirs))[..., 0])
    assert film.spacing is None
    assert (film.pixel_to_lps @ (5, 7, 0, 1))[:2] == pytest.approx(theirs.TransformIndexToPhysicalPoint((5, 7)))


@pytest.mark.parametrize("suffix", [".png", ".tif", *VOLUMES, ".nhdr", ".mhd"])
def test_16_bits_are_kept(tmp_path, suffix):
    pixels = read_radiograph(write(tmp_path / f"a{suffix}", ramp(16))).pixels
    assert pixels.dtype == np.uint16
    np.testing.assert_array_equal(pixels, ramp(16))


@pytest.mark.parametrize("suffix", [".png", ".jpg", ".tif", ".bmp", *VOLUMES])
def test_a_file_cut_short_is_an_error(tmp_path, suffix):
    path = write(tmp_path / f"a{suffix}", np.random.default_rng(0).integers(0, 255, (48, 64), np.uint8))
    path.write_bytes(path.read_bytes()[:-600])
    with pytest.raises(InputError, match="cut short"):
        read_radiograph(path)


@pytest.mark.parametrize(("content", "cause"), [(b"", "empty"), (b"<xml/>" * 99, "none of these"), (None, "not exist")])
def test_what_is_no_image_says_why(tmp_path, content, cause):
    if content is not None:
        (tmp_path / "a.png").write_bytes(content)
    with pytest.raises(InputError, match=cause):
        read_radiograph(tmp_path / "a.png")


def patched(path, old, new):
    assert old in write(path, ramp(8)).read_bytes()
    path.write_bytes(path.read_bytes().replace(old, new, 1))


def tiff_tag(tag, value):
    return struct.pack("<HHII", tag, 3, 1, value)


@pytest.mark.parametrize(
    ("name", "make", "cause"),
    [
        ("a.webp", lambda path: Image.fromarray(ramp(8)).save(path), "WebP"),
        ("a.jp2", lambda path: Image.fromarray(ramp(8)).save(path), "JPEG 2000"),
        ("a.gif", lambda path: Image.fromarray(ramp(8)).save(path), "GIF"),
        ("a.pdf", lambda path: Image.fromarray(ramp(8)).save(path), "PDF"),
        ("a.heic", lambda path: path.write_bytes(b"\0\0\0\x18ftypheic" + bytes(99)), "HEIC"),
        ("a.mp4", lambda path: path.write_bytes(b"\0\0\0\x18ftypisom" + bytes(99)), "video.*track"),
        ("a.gz", lambda path: path.write_bytes(gzip.compress(write_dicom(path).read_bytes())), "Unpack"),
        ("a.jpg", lambda path: patched(path, b"\xff\xc0\0\x0b\x08", b"\xff\xc1\0\x0b\x0c"), "bit depth"),
        ("a.tif", lambda path: patched(path, tiff_tag(259, 1), tiff_tag(259, 34712)), "compression"),
        ("a.tif", lambda path: patched(path, tiff_tag(259, 1), tiff_tag(259, 50001)), "compression"),
        ("a.tif", lambda path: patched(path, tiff_tag(258, 8), tiff_tag(258, 10)), "kind of pixel"),
        ("a.nrrd", lambda path: patched(path, b"encoding: raw", b"encoding: bzip2"), "bzip2"),
        ("a.nhdr", lambda path: write(path, ramp(8)).with_suffix(".raw").unlink(), "separate data file"),
        ("a.mhd", lambda path: write(path, ramp(8)).with_suffix(".raw").unlink(), "separate data file"),
    ],
)
def test_a_sound_file_that_cannot_be_used_is_not_called_damaged(tmp_path, name, make, cause):
    make(tmp_path / name)
    with pytest.raises(InputError, match=cause) as caught:
        read_radiograph(tmp_path / name)
    assert not re.search("damaged|cut short", str(caught.value))


def test_the_system_s_refusal_is_passed_on(tmp_path, monkeypatch):
    def refuse(*_):
        raise PermissionError(13, "Permission denied")

    path = write(tmp_path / "a.png", ramp(8))
    monkeypatch.setattr(PngImagePlugin.PngImageFile, "load", refuse)
    with pytest.raises(InputError, match="cannot be read: Permission denied"):
        read_radiograph(path)


@pytest.mark.parametrize(
    ("name", "options", "lossy"),
    [
        ("a.jpg", {}, True),
        ("a.png", {}, False),
        ("a.tif", {"compression": "jpeg"}, True),
        ("a.tif", {"compression": "tiff_lzw"}, False),
    ],
)
def test_lossy_compression_is_noted(tmp_path, name, options, lossy):
    Image.fromarray(ramp(8)).save(tmp_path / name, **options)
    assert read_radiograph(tmp_path / name).lossy == lossy


@pytest.mark.parametrize("name", ["a.jpg", "a.png", "a.tif"])
@pytest.mark.parametrize("orientation", [2, 6, 7])
def test_an_orientation_in_xmp_counts_but_leaves_a_mirror_in_doubt(tmp_path, name, orientation):
    xmp, text = f'<rdf:Description tiff:Orientation="{orientation}"/>', PngImagePlugin.PngInfo()
    text.add_itxt("XML:com.adobe.xmp", xmp)
    options = {"a.jpg": {"xmp": xmp.encode(), "quality": 100}, "a.png": {"pnginfo": text}}
    Image.fromarray(ramp(8)).save(tmp_path / name, **options.get(name, {"tiffinfo": {700: xmp.encode()}}))
    film = read_radiograph(tmp_path / name)
    np.testing.assert_allclose(film.pixels.astype(int), ramp(8), atol=2)
    assert film.mirrored == film.orientation.doubtful == (orientation != 6)
    assert read_metadata(tmp_path / name).exif_orientation == 1


def test_a_large_imagej_stack_is_not_taken_for_its_first_frame(tmp_path):
    Image.fromarray(ramp(8)).save(tmp_path / "a.tif", description="ImageJ=1.54f\nimages=30\nslices=30\n")
    with pytest.raises(InputError, match="30 frames"):
        read_radiograph(tmp_path / "a.tif")


@pytest.mark.parametrize("mode", ["RGB", "RGBA", "LA", "P"])
def test_colour_pngs_become_grey(tmp_path, mode):
    image = Image.fromarray(ramp(8)).convert(mode)
    if mode == "P":
        image = Image.frombytes("P", image.size, (255 - ramp(8)).tobytes())
        image.putpalette(np.repeat(np.arange(256)[::-1], 3).tolist())
    image.save(tmp_path / "a.png")
    np.testing.assert_array_equal(read_radiograph(tmp_path / "a.png").pixels, ramp(8))


@pytest.mark.parametrize("name", ["a.png", "a.tif", "a.nrrd"])
def test_16_bit_colour_keeps_its_low_bits(tmp_path, name):
    SimpleITK.WriteImage(SimpleITK.GetImageFromArray(np.dstack([ramp()] * 3), isVector=True), str(tmp_path / name))
    np.testing.assert_array_equal(read_radiograph(tmp_path / name).pixels, ramp())


@pytest.mark.parametrize("bits", [8, 16])
def test_white_is_zero_tiff_is_inverted_once(tmp_path, bits):
    path = write(tmp_path / "a.tif", 2**bits - 1 - ramp(bits))
    black_is_zero = struct.pack("<HHII", 262, 3, 1, 1)
    assert black_is_zero in path.read_bytes()
    path.write_bytes(path.read_bytes().replace(black_is_zero, struct.pack("<HHII", 262, 3, 1, 0)))
    np.testing.assert_array_equal(read_radiograph(path).pixels, ramp(bits))


def test_float_pixels_without_a_value_become_the_darkest(tmp_path):
    pixels = ramp().astype(np.float32) + 5
    pixels[3, 4] = np.nan
    assert read_radiograph(write(tmp_path / "a.tif", pixels)).pixels[3, 4] == 5


@pytest.mark.parametrize("name", ["a.png", "a.jpg", "a.tif"])
def test_dpi_is_never_a_pixel_size(tmp_path, name):
    Image.fromarray(ramp(8)).save(tmp_path / name, dpi=(150, 150))
    assert read_radiograph(tmp_path / name).spacing is None


@pytest.mark.parametrize("name", ["a.png", "a.jpg", "a.tif", "deflated.tif"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_exif_orientation_leaves_the_pixels_as_stored(tmp_path, name, orientation):
    exif = Image.Exif()
    exif[0x0112] = orientation
    options = {"a.jpg": {"quality": 100}, "deflated.tif": {"compression": "tiff_adobe_deflate"}}.get(name, {})
    Image.fromarray(ramp(8)).save(tmp_path / name, exif=exif, **options)
    np.testing.assert_allclose(read_radiograph(tmp_path / name).pixels.astype(int), ramp(8), atol=2)
    metadata = read_metadata(tmp_path / name)
    assert (metadata.shape, metadata.mirrored) == ((48, 64), orientation in (2, 4, 5, 7))
    assert read_radiograph(tmp_path / name).mirrored == metadata.mirrored
    assert metadata.exif_orientation == orientation


@pytest.mark.parametrize("name", ["a.tif", "a.png", "a.nrrd"])
def test_stacks_point_to_track(tmp_path, name):
    pages = [ramp(8) // n for n in (1, 2, 3)]
    if name == "a.nrrd":
        write_volume(tmp_path / name, np.stack(pages))
    else:
        Image.fromarray(pages[0]).save(tmp_path / name, save_all=True, append_images=[*map(Image.fromarray, pages[1:])])
    with pytest.raises(InputError, match=r"3 frames.*track"):
        read_radiograph(tmp_path / name)


def test_a_thumbnail_is_no_second_frame(tmp_path):
    image, thumbnail = Image.fromarray(ramp(8)), Image.fromarray(ramp(8)[::8, ::8])
    thumbnail.encoderinfo = {"tiffinfo": {254: 1}}
    for name in ("a.tif", "a.mpo"):
        image.save(tmp_path / name, save_all=True, append_images=[thumbnail])
        assert read_radiograph(tmp_path / name).pixels.shape == (48, 64)


def test_too_many_pixels_are_refused_from_the_header(tmp_path):
    data = bytearray(write(tmp_path / "a.png", ramp(8)).read_bytes())
    data[16:24] = struct.pack(">II", 40000, 40000)
    data[29:33] = struct.pack(">I", zlib.crc32(data[12:29]))
    (tmp_path / "a.png").write_bytes(data)
    (tmp_path / "a.nrrd").write_text("NRRD0004\ntype: uchar\ndimension: 2\nsizes: 40000 40000\nencoding: raw\n\nxx")
    for name in ("a.png", "a.nrrd"):
        with pytest.raises(InputError, match="40,000 x 40,000 pixels; the limit"):
            read_radiograph(tmp_path / name)


@pytest.mark.parametrize("suffix", VOLUMES)
@pytest.mark.parametrize(
    ("spacing", "expected"), [((0.15, 0.2), (0.15, 0.2)), ((1, 1), None), ((25.4 / 72, 25.4 / 72), None)]
)
def test_a_volume_s_spacing_counts_unless_it_is_a_default(tmp_path, suffix, spacing, expected):
    found = read_radiograph(write_volume(tmp_path / f"a{suffix}", spacing=spacing)).spacing
    assert (found and (found.x_mm, found.y_mm)) == expected


@pytest.mark.parametrize(("unit", "expected"), [("mm", 150), ("um", 0.15), ("pixel", None)])
def test_nrrd_units(tmp_path, unit, expected):
    header = (
        f'NRRD0004\ntype: uchar\ndimension: 2\nsizes: 2 2\nspacings: 150 150\nunits: "{unit}" "{unit}"\nencoding: raw'
    )
    (tmp_path / "a.nrrd").write_text(header + "\n\nabcd")
    spacing = read_radiograph(tmp_path / "a.nrrd").spacing
    assert (spacing and spacing.x_mm) == expected


@pytest.mark.parametrize(("axis", "expected"), [(0, (0.1, 0.2)), (1, (0.1, 0.3)), (2, (0.2, 0.3))])
def test_the_single_slice_may_lie_along_any_axis(tmp_path, axis, expected):
    film = read_radiograph(write_volume(tmp_path / "a.nrrd", np.expand_dims(ramp(), axis), spacing=(0.1, 0.2, 0.3)))
    np.testing.assert_array_equal(film.pixels, ramp())
    assert (film.spacing.x_mm, film.spacing.y_mm) == expected


@pytest.mark.parametrize(
    ("right", "down", "mirrored"),
    [
        ((1, 0, 0), (0, 1, 0), False),
        ((-1, 0, 0), (0, -1, 0), False),
        ((-1, 0, 0), (0, 1, 0), True),
        ((1, 0, 0), (0, -1, 0), True),
        ((1, 0, 0), (0, 0, -1), False),
        ((1, 0, 0), (0, 0, 1), True),
    ],
)
def test_axes_that_mirror_the_view_are_reported(tmp_path, right, down, mirrored):
    direction = np.column_stack([right, down, np.cross(right, down)])
    assert read_metadata(write_volume(tmp_path / "a.nrrd", ramp()[None], direction=direction)).mirrored == mirrored


def test_a_zipped_nifti_is_not_read_from_its_namesake(tmp_path):
    (tmp_path / "a.nii.gz").write_bytes(gzip.compress(write_volume(tmp_path / "a.nii").read_bytes()))
    write_volume(tmp_path / "a.nii", np.zeros_like(ramp()))
    np.testing.assert_array_equal(read_radiograph(tmp_path / "a.nii.gz").pixels, ramp())
