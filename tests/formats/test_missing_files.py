import pytest

import gelite
from gelite import verify
from tests.support import ROOT

MODEL = ROOT / "examples" / "mlp" / "model.air"


@pytest.mark.parametrize(
    "call",
    [
        gelite.load,
        gelite.load_plugin,
        gelite.read_prototypes,
        lambda path: gelite.load(MODEL, weights=path),
        lambda path: verify.compare(path, path),
        lambda path: verify.compare_dump(path, MODEL),
        lambda path: verify.convert_dump(path, path.with_name("out")),
        lambda path: verify.golden(path, path.with_name("out")),
    ],
)
def test_a_missing_file_is_a_gelite_error_that_names_it(call, tmp_path):
    with pytest.raises(gelite.Error, match="absent"):
        call(tmp_path / "absent.npz")


def test_it_is_still_the_error_that_python_programs_expect(tmp_path):
    with pytest.raises(FileNotFoundError) as caught:
        gelite.load(tmp_path / "absent.air")
    assert caught.value.filename == str(tmp_path / "absent.air")
