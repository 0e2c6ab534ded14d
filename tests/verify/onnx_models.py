"""Small ONNX files, written in ONNX's own text syntax."""

import onnx
import onnx.parser


def onnx_file(folder, signature, body, opset=17, **weights):
    """Each line of `body` is a node; `[name]` before it names it."""
    header = f'<ir_version: 8, opset_import: ["" : {opset}]>'
    model = onnx.parser.parse_model(f"{header} model {signature} {{ {body} }}")
    model.graph.initializer.extend(onnx.numpy_helper.from_array(x, k) for k, x in weights.items())
    onnx.save(model, folder / "model.onnx")
    return folder / "model.onnx"
