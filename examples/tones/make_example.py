"""Write the model and the clips of this example: `python examples/tones/make_example.py`.

The model tells which of 8 tones is in a clip of 16-bit sound. Like many real models, it has two
problems on Ascend: atc does not take its opset, and its sum of squares overflows in float16.
"""

from pathlib import Path

import numpy as np
import onnx

FOLDER = Path(__file__).parent
SAMPLES, TONES, CLIPS = 128, 8, 24
MODEL = f"""<ir_version: 9, opset_import: ["": 20]>
tones (float[1, {SAMPLES}] sound) => (float[1, {TONES}] scores) <int64[1] last = {{-1}}> {{
    [square] squares = Mul(sound, sound)
    [mean] power = ReduceMean(squares, last)
    [root] loudness = Sqrt(power)
    [normalise] even = Div(sound, loudness)
    [filter] bands = MatMul(even, filters)
    [activate] active = Gelu(bands)
    [classify] scores = MatMul(active, sums)
}}"""


def wave(tone: int, phase: float) -> np.ndarray:
    return np.cos(2 * np.pi * (5 + 6 * tone) * np.arange(SAMPLES) / SAMPLES + phase)


def main() -> None:
    phases = np.arange(4) * np.pi / 2
    filters = np.stack([wave(tone, phase) for tone in range(TONES) for phase in phases], 1) / 16
    model = onnx.parser.parse_model(MODEL)
    for name, array in {"filters": filters, "sums": np.eye(TONES).repeat(4, 0)}.items():
        model.graph.initializer.append(onnx.numpy_helper.from_array(np.float32(array), name))
    onnx.save(model, FOLDER / "model.onnx")

    rng = np.random.default_rng(0)
    (FOLDER / "clips").mkdir(exist_ok=True)
    for number in range(CLIPS):
        tone, loudness = number % TONES, rng.choice([40, 3000])
        sound = loudness * (wave(tone, rng.uniform(0, 6)) + rng.normal(0, 0.5, SAMPLES))
        np.save(FOLDER / "clips" / f"{number}_tone{tone}.npy", np.float32([sound.round()]))


if __name__ == "__main__":
    main()
