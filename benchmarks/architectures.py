"""Networks of the kinds that porters bring, at usual sizes and with random weights.

`python -m benchmarks.architectures NAME FILE` exports one.
"""

import sys
from pathlib import Path

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from benchmarks.cases.graphs.simulated import SHAPES, sample
from benchmarks.onnx_files import export


def unit(
    inputs: int,
    outputs: int,
    size: int = 1,
    stride: int | tuple[int, int] = 1,
    groups: int = 1,
    activation: type[nn.Module] = nn.SiLU,
) -> nn.Module:
    convolution = nn.Conv2d(inputs, outputs, size, stride, size // 2, groups=groups, bias=False)
    return nn.Sequential(convolution, nn.BatchNorm2d(outputs, momentum=1.0), activation())


class _CrossStage(nn.Module):
    def __init__(self, inputs: int, outputs: int, depth: int = 1, residual: bool = True) -> None:
        super().__init__()
        half, self.residual = outputs // 2, residual
        self.first, self.last = unit(inputs, outputs), unit((2 + depth) * half, outputs)
        pairs = (nn.Sequential(unit(half, half, 3), unit(half, half, 3)) for _ in range(depth))
        self.blocks = nn.ModuleList(pairs)

    def forward(self, x: Tensor) -> Tensor:
        parts = list(self.first(x).chunk(2, 1))
        for block in self.blocks:
            parts.append(parts[-1] + block(parts[-1]) if self.residual else block(parts[-1]))
        return self.last(torch.cat(parts, 1))


class Yolo(nn.Module):
    """A nano detector of three levels, whose one output joins boxes and scores."""

    def __init__(self) -> None:
        super().__init__()
        self.stem = nn.Sequential(unit(3, 16, 3, 2), unit(16, 32, 3, 2), _CrossStage(32, 32))
        self.stages = nn.ModuleList(
            nn.Sequential(unit(width // 2, width, 3, 2), _CrossStage(width, width, depth))
            for width, depth in ((64, 2), (128, 2), (256, 1))
        )
        self.narrow, self.pooled = unit(256, 128), unit(512, 256)
        widths = ((384, 128), (192, 64), (192, 128), (384, 256))
        self.necks = nn.ModuleList(_CrossStage(*pair, residual=False) for pair in widths)
        self.downs = nn.ModuleList(unit(width, width, 3, 2) for width in (64, 128))
        self.boxes, self.scores = (
            nn.ModuleList(
                nn.Sequential(unit(width, n, 3), unit(n, n, 3), nn.Conv2d(n, n, 1))
                for width in (64, 128, 256)
            )
            for n in (64, 80)
        )

    def forward(self, x: Tensor) -> Tensor:
        fine = self.stages[0](self.stem(x))
        middle = self.stages[1](fine)
        pools = [self.narrow(self.stages[2](middle))]
        for _ in range(3):
            pools.append(F.max_pool2d(pools[-1], 5, 1, 2))
        coarse = self.pooled(torch.cat(pools, 1))
        middle = self.necks[0](torch.cat([F.interpolate(coarse, scale_factor=2), middle], 1))
        levels = [self.necks[1](torch.cat([F.interpolate(middle, scale_factor=2), fine], 1))]
        for neck, down, side in zip(self.necks[2:], self.downs, (middle, coarse), strict=True):
            levels.append(neck(torch.cat([down(levels[-1]), side], 1)))
        bins, logits = (
            torch.cat(
                [head(level).flatten(2) for head, level in zip(heads, levels, strict=True)], 2
            )
            for heads in (self.boxes, self.scores)
        )
        weights = bins.unflatten(1, (4, 16)).transpose(1, 2).softmax(1)
        distances = F.conv2d(weights, torch.arange(16.0).view(1, 16, 1, 1)).flatten(1, 2)
        return torch.cat([distances * 32, logits.sigmoid()], 1)


class UNet(nn.Module):
    def __init__(self) -> None:
        super().__init__()

        def twice(inputs: int, outputs: int) -> nn.Module:
            units = (unit(n, outputs, 3, activation=nn.ReLU) for n in (inputs, outputs))
            return nn.Sequential(*units)

        widths = (32, 64, 128, 256, 512)
        self.downs = nn.ModuleList(map(twice, (3, *widths), widths))
        self.ups = nn.ModuleList(nn.ConvTranspose2d(n, n // 2, 2, 2) for n in widths[:0:-1])
        self.merges = nn.ModuleList(twice(n, n // 2) for n in widths[:0:-1])
        self.head = nn.Conv2d(32, 2, 1)

    def forward(self, x: Tensor) -> Tensor:
        skips = [self.downs[0](x)]
        for down in self.downs[1:]:
            skips.append(down(F.max_pool2d(skips[-1], 2)))
        x = skips.pop()
        for up, merge in zip(self.ups, self.merges, strict=True):
            x = merge(torch.cat([skips.pop(), up(x)], 1))
        return self.head(x)


class TextReader(nn.Module):
    """A CRNN: a mobile backbone over a line of text, two LSTMs, and a softmax for each column."""

    def __init__(self) -> None:
        super().__init__()
        layers, width = [unit(3, 16, 3, 2, activation=nn.Hardswish)], 16
        for wider, stride in (
            (32, 1),
            (64, 1),
            (64, 1),
            (128, (2, 1)),
            (128, 1),
            (256, (2, 1)),
            (256, 1),
            (256, 1),
            (256, 1),
            (512, (2, 1)),
            (512, 1),
        ):
            layers.append(unit(width, width, 3, stride, groups=width, activation=nn.Hardswish))
            layers.append(unit(width, width := wider, activation=nn.Hardswish))
        self.backbone = nn.Sequential(*layers, nn.AvgPool2d((3, 2)))
        self.context, self.head = nn.LSTM(512, 96, 2, bidirectional=True), nn.Linear(192, 6625)

    def forward(self, x: Tensor) -> Tensor:
        columns = self.backbone(x).flatten(2).permute(2, 0, 1)
        return self.head(self.context(columns)[0]).softmax(2)


class Encoder(nn.Module):
    """BERT at the size of MiniLM."""

    def __init__(self) -> None:
        import transformers

        super().__init__()
        sizes = {"hidden_size": 384, "num_hidden_layers": 6, "intermediate_size": 1536}
        self.net = transformers.BertModel(transformers.BertConfig(**sizes))

    def forward(self, x: Tensor) -> Tensor:
        return self.net(x, attention_mask=(x > 0).long())[0]


NETWORKS = dict(zip(SHAPES, (Yolo, UNet, Encoder, TextReader), strict=True))

if __name__ == "__main__":
    torch.manual_seed(0)
    network, x = NETWORKS[sys.argv[1]](), torch.from_numpy(sample(sys.argv[1]))
    network.train()(torch.cat([x, x.flip(-1)]))  # so that the batch norms suit the weights
    export(network.eval(), {"x": x}, Path(sys.argv[2]), 14)
