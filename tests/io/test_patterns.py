import numpy as np
import pytest
from PIL import Image

from pipeline import InputError
from pipeline.io.patterns import read_patterns

BITS = np.array([[1, 0, 1, 1], [0, 0, 1, 0], [1, 1, 0, 0]], bool)


def save_image(path, bits):
    Image.fromarray(np.uint8(bits) * 200 + 20).save(path)


@pytest.mark.parametrize(
    "text",
    [
        "1,0,1,1\n0,0,1,0\n1,1,0,0\n",
        "a;b;c;d\r\n1;0;1;1\r\n\r\n0;0;1;0\r\n1;1;0;0\r\n\r\n",
        "\ufeffMy patterns\n\na\tb\tc\td\n1\t0\t1\t1\n0\t0\t1\t0\n1\t1\t0\t0",
        " 1 -1  1  1\n-1 -1  1 -1\n+1 +1 -1 -1\n",
        ",0,1,2,3\n0,1.0,0.0,1.0,1.0\n1,0.0,0.0,1.0,0.0\n2,1.0,1.0,0.0,0.0\n",
    ],
)
def test_headers_separators_and_blank_lines_give_the_same_patterns(tmp_path, text):
    (tmp_path / "p.csv").write_bytes(text.encode())
    assert np.array_equal(read_patterns([tmp_path / "p.csv"]).bits, BITS)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("1,0,1\n0,1\n1,1,0\n", "line 2"),
        ("", "p.csv"),
        ("a,b,c\n", "p.csv"),
        ("1,0,1\n\n0,2,1\n", "line 3, column 2: 2 is not binary"),
        ("1,0,0\n0,-1,1\n", "line 2, column 2: -1 is not binary, as the data hold both"),
    ],
)
def test_a_bad_table_is_refused_with_its_line(tmp_path, text, message):
    (tmp_path / "p.csv").write_text(text)
    with pytest.raises(InputError, match=message):
        read_patterns([tmp_path / "p.csv"])


@pytest.mark.parametrize("data", [[], [[1, 0], [1]], np.zeros((0, 4)), np.array([[1, np.nan]])])
def test_empty_ragged_or_unknown_values_are_refused(data):
    with pytest.raises(InputError):
        read_patterns([data])


def test_a_threshold_makes_any_numbers_binary():
    bits, coding = read_patterns([BITS * 9 + 7], threshold=7)
    assert np.array_equal(bits, BITS)
    for cues in (BITS * 9 + 7, coding.encode_spins(np.where(BITS, 1, -1))):
        assert np.array_equal(coding.decode_patterns(cues, "the cue") > 0, BITS)


def test_a_saved_stack_of_images_keeps_its_shape(tmp_path):
    np.save(tmp_path / "p.npy", BITS.reshape(3, 2, 2))
    bits, coding = read_patterns([tmp_path / "p.npy"])
    assert np.array_equal(bits, BITS)
    assert coding.shape == (2, 2)


def test_a_directory_gives_its_images_in_the_order_of_their_numbers(tmp_path):
    for name, bits in zip(("a1.png", "a2.BMP", "a10.png"), BITS, strict=True):
        save_image(tmp_path / name, bits.reshape(2, 2))
    (tmp_path / "notes.txt").write_text("not a pattern")
    assert np.array_equal(read_patterns([tmp_path]).bits, BITS)


def test_images_of_mixed_sizes_are_refused_by_name(tmp_path):
    with pytest.raises(InputError, match="holds no images"):
        read_patterns([tmp_path])
    save_image(tmp_path / "a.png", BITS)
    save_image(tmp_path / "b.png", BITS.T)
    with pytest.raises(InputError, match=r"b.png has the size 3×4, but .*a.png has 4×3"):
        read_patterns([tmp_path])
