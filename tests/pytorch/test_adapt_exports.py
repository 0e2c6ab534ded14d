"""Fresh exports by PyTorch's default exporter come out of `adapt` as files that atc takes."""

import pytest

from tests.atc.support import assert_mended

torch = pytest.importorskip("torch")
nn, F = torch.nn, torch.nn.functional


class Formula(nn.Module):
    def __init__(self, function, layer=None):
        super().__init__()
        self.function, self.layer = function, layer

    def forward(self, x):
        return self.function(x if self.layer is None else self.layer(x))


def detector(x):
    scores, places = x.flatten(2).topk(3)
    return scores, (places - 9) % 4, F.one_hot(places % 4, 4)


def segnet(x):
    pooled, indices = F.max_pool2d(F.pad(x, (1, 1, 2, 0), mode="circular"), 2, return_indices=True)
    return F.interpolate(F.max_unpool2d(pooled, indices, 2), scale_factor=1.5, mode="nearest-exact")


MODELS = {
    "transformer": lambda: (nn.TransformerEncoderLayer(16, 2, 24, activation="gelu"), (5, 16)),
    "unet": lambda: (
        nn.Sequential(nn.Conv2d(3, 8, 3), nn.GroupNorm(2, 8), nn.RMSNorm(6)),
        (3, 8, 8),
    ),
    "gru": lambda: (Formula(lambda y: y[0], nn.GRU(6, 8, 2, batch_first=True)), (7, 6)),
    "spectrum": lambda: (Formula(lambda x: torch.fft.rfft(x).abs()), (4, 16)),
    "detector": lambda: (Formula(detector), (3, 4, 4)),
    "segnet": lambda: (Formula(segnet), (3, 6, 6)),
}


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    ("name", "opset"), [*((x, None) for x in MODELS), ("transformer", 23), ("unet", 23)]
)
def test_an_export_with_an_open_batch(name, opset, tmp_path):
    torch.manual_seed(0)
    (model, shape), path = MODELS[name](), tmp_path / "model.onnx"
    torch.onnx.export(
        model.eval(),
        (torch.randn(2, *shape),),
        path,
        input_names=["x"],
        dynamic_shapes=({0: torch.export.Dim.DYNAMIC},),
        opset_version=opset,
    )
    runs = ({"x": torch.randn(batch, *shape).numpy()} for batch in (2, 3))
    done, _ = assert_mended(path, tmp_path, *runs)
    assert done.mending.opsets[0] >= 20
