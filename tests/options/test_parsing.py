import pytest

from edgemeter.errors import UsageError
from edgemeter.options.parsing import channels, names, shape, share


@pytest.mark.parametrize("text", ["1x3x8x16", "1X3X8X16", "1,3,8,16", "(1, 3, 8, 16)", "1 3 8 16"])
def test_shapes_as_people_type_them(text):
    assert shape("--input-shape", text) == (1, 3, 8, 16)


@pytest.mark.parametrize("text", ["", "1x3x", "1x0x8", "-1x3", "1x3.5", "Nx3"])
def test_what_is_no_shape_is_refused(text):
    with pytest.raises(UsageError, match="1x3x192x256"):
        shape("--input-shape", text)


@pytest.mark.parametrize("text", ["0.5,0.5,0.5", "[0.5, 0.5, 0.5]", "0.5 0.5 0.5", "0.5"])
def test_channels_as_people_type_them(text):
    assert channels("--mean", text) == (0.5, 0.5, 0.5)


@pytest.mark.parametrize("text", ["", "0,5", "a,b,c", "1,1,nan"])
def test_what_is_not_three_channels_is_refused(text):
    with pytest.raises(UsageError, match="--mean"):
        channels("--mean", text)


def test_names_may_be_listed_or_repeated():
    assert names("--runtime", ["ONNXRuntime, torch", "torch"]) == ["onnxruntime", "torch"]
    assert names("--runtime", []) is None


@pytest.mark.parametrize("text", ["0.05", "5%", " 5 % ", "0,05", ".05", "5E-2"])
def test_shares(text):
    assert share("--max-loss", text) == pytest.approx(0.05)


@pytest.mark.parametrize("text", ["5", "-1%", "nan", "", "200%"])
def test_what_is_no_share(text):
    with pytest.raises(UsageError, match=r"0\.05 or 5%"):
        share("--max-loss", text)
