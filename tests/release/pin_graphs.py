"""Stores graphs as users do: `python -m tests.release.pin_graphs FOLDER`, run at a release.

The answers for the ONNX model come from ONNX Runtime.
"""

import pickle
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import onnx.parser
import onnxruntime

import gelite
from gelite import ops

# At least one node for each internal operator that an import can hold.
TEXT = """<ir_version: 9, opset_import: ["": 20]>
pinned (float[N, 2, 4, 4] x, int64 trips) => (
    float[] resized, float[] aligned, float[] pooled_rois, int64[] kept, float[] folded,
    float[] distinct, int64[] counts, float[] volume, float[] unpooled, float[] deformed,
    float[] spectrum, int64[] product, float[] hidden, float[] scattered, float[] joined,
    float[] piece, float[] stacked
) <
    float[4] scales = {1, 1, 1.5, 0.75}, float[1, 4] roi = {0.5, 0, 3, 2.5}, int64[1] first = {0},
    float[1, 5] numbered_roi = {0, 0, 0, 3, 2}, int64[1] most = {3}, float[1] half = {0.5},
    int64[3] box_shape = {1, -1, 4}, int64[3] score_shape = {1, 4, -1}, int64[2] image = {5, 5},
    int64[2] block = {2, 2}, int64[3] by_tap = {0, 4, -1}, int64[3] rows = {0, 8, 4},
    int64[1] second = {1}, float[1, 2, 1, 1] filter = {1, -2}, int64[2] matrix = {-1, 8},
    float[1, 1, 4] w = {0.5, -1, 0.25, 1}, float[1, 1, 1] r = {0.5}, int64[1, 1] place = {1},
    int64[3] pairs = {-1, 4, 2}, int64 one = {1}
> {
    [resize] resized = Resize<mode = "cubic", antialias = 1>(x, , scales)
    [align] aligned = RoiAlign<output_height = 2, output_width = 2>(x, roi, first)
    [roi_pool] pooled_rois = MaxRoiPool<pooled_shape = [2, 2]>(x, numbered_roi)
    boxes = Reshape(x, box_shape)
    scores = Reshape(x, score_shape)
    [suppress] kept = NonMaxSuppression(boxes, scores, most, half)
    doubled = Concat<axis = 1>(x, x)
    blocks = Reshape(doubled, by_tap)
    [fold] folded = Col2Im(blocks, image, block)
    whole = Round(x)
    [unique] distinct, where, inverse, counts = Unique(whole)
    deep = Unsqueeze(x, second)
    [pool] volume = AveragePool<kernel_shape = [2, 2, 2]>(deep)
    [peaks] peak, at = MaxPool<kernel_shape = [2, 2], strides = [2, 2]>(x)
    unpooled = MaxUnpool<kernel_shape = [2, 2], strides = [2, 2]>(peak, at)
    deformed = DeformConv(x, filter, x)
    signal = Reshape(x, pairs)
    spectrum = DFT(signal)
    integers = Cast<to = 7>(whole)
    product = MatMul(integers, integers)
    steps = Reshape(x, rows)
    hidden = RNN<hidden_size = 1>(steps, w, r)
    flat = Reshape(x, matrix)
    row = Gather(flat, first)
    scattered = ScatterND(flat, place, row)
    pieces = SplitToSequence(x)
    piece = SequenceAt(pieces, one)
    longer, stacked = Loop(trips, "", pieces) <
        body = append (int64 i, bool go, seq(float[1, 2, 4, 4]) old)
            => (bool again, seq(float[1, 2, 4, 4]) new, float[1, 8] out) {
            again = Identity(go)
            new = SequenceInsert(old, piece)
            out = Neg(row)
        }
    >
    joined = ConcatFromSequence<axis = 0>(longer)
}"""


def stateful_graph():
    builder = gelite.GraphBuilder("stateful")
    calls = builder.variable("calls", 0, "int32")
    builder.assign(calls, ops.Add(calls, 1))
    noise = ops.RandomUniform(builder.constant([4], "int32"), dtype="float32", seed=1, seed2=2)
    return builder.build(noise)


def pin(folder):
    model = onnx.parser.parse_model(TEXT)
    x = np.random.default_rng(0).normal(size=(2, 2, 4, 4)).astype(np.float32)
    feeds = {"x": x, "trips": np.array(3)}
    session = onnxruntime.InferenceSession(model.SerializeToString())
    names = [output.name for output in model.graph.output]
    answers = dict(zip(names, session.run(None, feeds), strict=True))
    with TemporaryDirectory() as scratch:
        onnx.save(model, Path(scratch, "model.onnx"))
        imported = gelite.load(Path(scratch, "model.onnx"))
    gelite.save(imported, folder / "import.air")
    stateful = stateful_graph()
    stateful.run()
    graphs = {"imported": imported, "built": stateful}
    (folder / "graphs.pickle").write_bytes(pickle.dumps(graphs))
    np.savez(folder / "import_inputs.npz", **feeds)
    np.savez(folder / "import_answers.npz", **answers)
    np.save(folder / "second_draws.npy", stateful.run()["output0"])


if __name__ == "__main__":
    pin(Path(sys.argv[1]))
