import struct
import zlib

import numpy as np
import pytest
from PIL import Image

from pipeline import InputError
from pipeline.io.images import convert_to_grey, encode_png, read_image

SHADES = np.kron([[0, 85, 170], [255, 170, 0]], np.ones((8, 8), int)).astype(np.uint8)


@pytest.mark.parametrize("mode", ["L", "LA", "RGB", "RGBA", "P", "I;16"])
def test_every_png_mode_gives_the_same_brightness(tmp_path, mode):
    deep = Image.fromarray(SHADES.astype(np.uint16) * 257)
    (deep if mode == "I;16" else Image.fromarray(SHADES).convert(mode)).save(tmp_path / "a.png")
    np.testing.assert_allclose(read_image(tmp_path / "a.png"), SHADES[..., None] / 255, atol=1e-6)


@pytest.mark.parametrize("mode", ["L", "RGB", "CMYK"])
def test_the_exif_orientation_of_a_jpeg_is_applied(tmp_path, mode):
    exif = Image.Exif()
    exif[0x0112] = 6  # the camera was held on its side
    Image.fromarray(np.rot90(SHADES)).convert(mode).save(tmp_path / "a.JPG", exif=exif, quality=95)
    np.testing.assert_allclose(
        convert_to_grey(read_image(tmp_path / "a.JPG")), SHADES / 255, atol=0.02
    )


def test_a_transparent_background_is_composited_on_white(tmp_path):
    ink = np.zeros((*SHADES.shape, 4), np.uint8)
    ink[..., 3] = 255 - SHADES
    (tmp_path / "a.png").write_bytes(encode_png(ink))
    np.testing.assert_allclose(read_image(tmp_path / "a.png")[..., 0], SHADES / 255, atol=1e-6)


def test_colours_keep_their_channels_and_green_is_the_brightest():
    pixels = read_image(np.eye(3)[None])
    assert pixels.shape == (1, 3, 3)
    np.testing.assert_allclose(convert_to_grey(pixels), [[0.299, 0.587, 0.114]])


@pytest.mark.parametrize("array", [SHADES, SHADES / 255, SHADES * 1.0, SHADES.tolist()])
def test_arrays_are_scaled_like_files(array):
    np.testing.assert_allclose(read_image(array)[..., 0], SHADES / 255, atol=1e-6)


def create_png_with_size(side):
    """A small PNG whose header gives another size."""
    data = encode_png(SHADES)
    header = b"IHDR" + struct.pack(">II", side, side) + data[24:29]
    return data[:12] + header + struct.pack(">I", zlib.crc32(header)) + data[33:]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (None, "No such file"),
        (b"", "not an image"),
        (b"1,2\n3,4\n", "not an image"),
        (encode_png(SHADES)[:60], "damaged"),
        (create_png_with_size(5000), "5000×5000.*16,777,216 pixels"),
        (create_png_with_size(50000), "16,777,216 pixels"),
    ],
    ids=["absent", "empty", "text", "cut short", "large", "huge"],
)
def test_a_bad_file_is_refused_by_name_and_cause(tmp_path, content, cause):
    if content is not None:
        (tmp_path / "a.png").write_bytes(content)
    with pytest.raises(InputError, match=rf"a\.png.*{cause}"):
        read_image(tmp_path / "a.png")


@pytest.mark.parametrize("array", [[1, 2], np.zeros((2, 2, 5)), [[np.nan]], [["a"]], [[]]])
def test_an_array_that_is_not_an_image_is_refused(array):
    with pytest.raises(InputError, match="the image must"):
        read_image(array)
