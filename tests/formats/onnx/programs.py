"""Models with control flow, sequences and functions, each with feeds that take all its ways."""

import numpy as np

from tests.formats.onnx.support import parsed

X = np.arange(-3, 9, dtype=np.float32).reshape(3, 4)
SMALL = {"zero": np.int64(0), "one": np.int64(1), "first": np.int64([0]), "half": np.float32(0.5)}


def program(text, *feeds, opset=17):
    return parsed(text, opset, **SMALL), [{k: np.asarray(v) for k, v in x.items()} for x in feeds]


PROGRAMS = {
    "nested branches": program(
        """g (float[N,4] x, bool[1] c, bool d) => (float[?,?] y) {
            doubled = Add(x, x)
            y = If(c) <
                then_branch = a () => (float[?,?] p) {
                    p = If(d) <
                        then_branch = b () => (float[?,?] q) { q = Mul(doubled, half) },
                        else_branch = c () => (float[?,?] r) { r = Transpose(x) }>
                },
                else_branch = d () => (float[?,?] s) { s = Identity(doubled) }>
        }""",
        *({"x": X, "c": [c], "d": d} for c in (True, False) for d in (True, False)),
    ),
    "a branch that changes the rank": program(
        """g (float[N,4] x) => (float[] y) {
            dims = Shape(x)
            rows = Gather(dims, zero)
            single = Equal(rows, one)
            z = If(single) <
                then_branch = a () => (float[] p) { p = Squeeze(x, first) },
                else_branch = b () => (float[] q) { q = Identity(x) }>
            y = Softmax(z)
        }""",
        {"x": X},
        {"x": X[:1]},
    ),
    "a loop that stacks, and may end early": program(
        """g (float[3,4] x, int64 n, bool c) => (float[3,4] y, float[?,4] rows) {
            y, rows = Loop(n, c, x) <
                body = b (int64 i, bool g, float[3,4] v) => (bool on, float[3,4] w, float[4] r) {
                    on = Less(i, one)
                    w = Add(v, x)
                    r = Gather(w, i)
                }>
        }""",
        *({"x": X, "n": n, "c": c} for n, c in [(1, True), (3, True), (0, True), (3, False)]),
    ),
    "a loop whose value grows": program(
        """g (float[3,4] x, int64 n) => (float[?,4] y) {
            y = Loop(n, "", x) <body = b (int64 i, bool c, float[] v) => (bool on, float[] w) {
                on = Identity(c)
                dims = Shape(v)
                rows = Gather(dims, zero)
                count = Cast<to = 1>(rows)
                more = Mul(x, count)
                w = Concat<axis = 0>(v, more)
            }>
        }""",
        *({"x": X, "n": n} for n in (0, 1, 4)),
    ),
    "a loop whose value changes its rank": program(
        """g (float[3,4] x, int64 n) => (float[] y) {
            y = Loop(n, "", x) <body = b (int64 i, bool c, float[] v) => (bool on, float[] w) {
                on = Identity(c)
                turned = Transpose(v)
                w = Unsqueeze(turned, first)
            }>
        }""",
        *({"x": X, "n": n} for n in (0, 3)),
    ),
    "a scan along other axes": program(
        """g (float[3,N] x, float[3] h) => (float[3] last, float[3,N] y) {
            last, y = Scan(h, x) <
                num_scan_inputs = 1, scan_input_axes = [1], scan_input_directions = [1],
                scan_output_axes = [1], scan_output_directions = [1],
                body = b (float[3] s, float[3] column) => (float[3] t, float[3] out) {
                    faded = Mul(s, half)
                    t = Add(faded, column)
                    out = Neg(t)
                }>
        }""",
        {"x": X, "h": X[:, 0]},
        {"x": X[:, :2], "h": X[:, 1]},
    ),
    "a list that a loop fills": program(
        """g (float[N,4] x, int64[?] lengths) => (float[?,4] y, int64 n, float[?,4] second) {
            pieces = SplitToSequence(x, lengths)
            n = SequenceLength(pieces)
            empty = SequenceEmpty()
            filled = Loop(n, "", empty) <
                body = b (int64 i, bool c, seq(float) before) => (bool on, seq(float) after) {
                    on = Identity(c)
                    piece = SequenceAt(pieces, i)
                    twice = Concat<axis = 0>(piece, piece)
                    after = SequenceInsert(before, twice, zero)
                }>
            y = ConcatFromSequence<axis = 0>(filled)
            rest = SequenceErase(filled, zero)
            second = SequenceAt(rest, zero)
        }""",
        {"x": X, "lengths": [2, 1]},
        {"x": X[:2], "lengths": [1, 0, 1]},
    ),
    "a function over a sequence": program(
        """g (float[N,4] x) => (float[4,N] y) {
            rows = SplitToSequence<keepdims = 0>(x)
            mapped = SequenceMap(rows) <body = b (float[4] v) => (float[4] r) { r = Softmax(v) }>
            y = ConcatFromSequence<axis = 1, new_axis = 1>(mapped)
        }""",
        {"x": X},
    ),
    "functions with attributes": program(
        """g (float[3,4] x) => (float[3,4] y) {
            z = custom.Twice<slope = 0.5>(x)
            y = custom.Leak(z)
        }
        <domain: "custom", opset_import: ["": 17]>
        Leak <slope: float = 0.25> (a) => (b) { b = LeakyRelu<alpha: float = @slope>(a) }
        <domain: "custom", opset_import: ["": 17, "custom": 1]>
        Twice <slope> (a) => (c) {
            b = custom.Leak<slope: float = @slope>(a)
            c = custom.Leak<slope: float = @slope>(b)
        }""",
        {"x": X},
    ),
    "shapes that depend on data": program(
        """g (float[N,4] x) => (float[?] y) {
            big = Greater(x, half)
            places = NonZero(big)
            points = Transpose(places)
            picked = GatherND(x, points)
            y = Softmax(picked)
        }""",
        {"x": X},
        {"x": -X},
    ),
}
