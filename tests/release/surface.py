"""What gelite offers to programs, as plain data.

`python -m tests.release.surface`, run at a release, pins what its manual shows in `surface.json`.
With a folder, it also stores there one of each kind of file that users keep.
"""

import dataclasses
import importlib
import inspect
import json
import pickle
import re
import sys
from pathlib import Path

import numpy as np
import typer

import gelite
from gelite import ops, verify
from gelite.cli import app
from tests.support import ROOT, run_command

PINNED = Path(__file__).with_name("surface.json")
MODULES = ("gelite", "gelite.verify", "gelite.torch")
OPERATOR_MODULES = ("gelite.ops", "gelite.ops.legacy", "gelite.ops.later")


def parameters(function):
    """`[name, kind, default]` for each parameter. The default of a required one is None."""
    try:
        listed = inspect.signature(function).parameters.values()
    except (TypeError, ValueError):
        return None
    return [
        [p.name, p.kind.name, None if p.default is p.empty else repr(p.default)] for p in listed
    ]


def members(kind):
    fields = [x.name for x in dataclasses.fields(kind)] if dataclasses.is_dataclass(kind) else []
    own = [base for base in kind.__mro__ if base.__module__.startswith("gelite")]
    names = sorted({name for base in own for name in (*vars(base), *fields) if name[0] != "_"})
    found = {name: inspect.getattr_static(kind, name, None) for name in names}
    return {
        name: parameters(getattr(kind, name))
        if isinstance(x, staticmethod) or callable(x)
        else None
        for name, x in found.items()
    }


def names(module_name):
    module = importlib.import_module(module_name)
    described = {}
    for name in module.__all__:
        item = getattr(module, name)
        is_result = module_name == "gelite.verify" and inspect.isclass(item)  # users make none
        described[name] = None if is_result else parameters(item)
        if inspect.isclass(item):
            described |= {f"{name}.{member}": x for member, x in members(item).items()}
    return described


def operator_types():
    """The dtypes that each input takes, and the names of the outputs."""
    schemas = {name: gelite.schema(name) for name in ops.__all__}
    return {
        name: {
            **{port.name: " ".join(x.name for x in port.dtypes) for port in schema.inputs},
            "->": " ".join(port.name for port in schema.outputs),
        }
        for name, schema in schemas.items()
    }


def flags():
    commands = typer.main.get_command(app).commands
    return {
        name: sorted(flag for p in command.params for flag in (*p.opts, *p.secondary_opts))
        for name, command in commands.items()
    }


def surface():
    """Operators have a page each. Any other name counts if the manual's code or tables show it."""
    manual = "\n".join(x.read_text() for x in (ROOT / "README.md", *ROOT.glob("docs/*.md")))
    shown = set(re.findall(r"[\w-]+", " ".join(re.findall(r"(?s)```.*?```|`[^`]*`", manual))))
    described = {
        module: {name: x for name, x in names(module).items() if name.split(".")[-1] in shown}
        for module in MODULES
    }
    described |= {module: names(module) for module in OPERATOR_MODULES}
    options = {command: [x for x in listed if x in shown] for command, listed in flags().items()}
    return {**described, "dtypes": operator_types(), "flags": options}


def stored_graph():
    builder = gelite.GraphBuilder("pinned")
    x = builder.input("x", (-1, 2, 4, 4), "float32")
    weights = np.arange(54, dtype=np.float32).reshape(3, 2, 3, 3) / 64
    image = ops.Conv2D(x, weights, strides=[1, 1, 1, 1], pads=[1, 1, 1, 1], data_format="NCHW")
    calls = builder.variable("calls", 0, "int32")
    builder.assign(calls, ops.Add(calls, 1))
    return builder.build(ops.Cast(ops.Softmax(ops.Reshape(image, [-1, 48])), dst_type="float16"))


def pin_names():
    lines = (
        f"{json.dumps(group)}: {{\n"
        + ",\n".join(f" {json.dumps(name)}: {json.dumps(x)}" for name, x in entries.items())
        + "\n}"
        for group, entries in surface().items()
    )
    PINNED.write_text("{\n" + ",\n".join(lines) + "\n}\n")


def pin_files(folder):
    graph, x = stored_graph(), np.linspace(-1, 1, 64, dtype=np.float32).reshape(2, 2, 4, 4)
    gelite.save(graph, folder / "graph.air")
    stream = gelite.primitive("RandomUniform", dtype="float32", seed=1, seed2=2)
    stream([5])
    results = ops.LayerNorm(x[0, 0], x[0, 0, 0], x[0, 0, 1], begin_norm_axis=1, begin_params_axis=1)
    (folder / "objects.pickle").write_bytes(pickle.dumps({"stream": stream, "results": results}))
    np.savez(folder / "answers.npz", x=x, y=graph.run({"x": x})["output0"], draws=stream([7]))

    verify.golden((ROOT / "examples/cases/ops_test_kit.csv").relative_to(ROOT), folder / "golden")
    report = run_command("compare", "answers.npz", "answers.npz", "--json", cwd=folder)
    (folder / "report.json").write_text(report.stdout)


if __name__ == "__main__":
    pin_names()
    for folder in sys.argv[1:]:
        pin_files(Path(folder))
