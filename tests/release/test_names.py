"""What the manual of the latest release shows keeps working."""

import json

import pytest

from gelite.atc.device import Flags
from tests.release import surface


def pinned(group):
    return json.loads(surface.PINNED.read_text())[group]


def assert_takes_the_same_calls(name, then, now):
    def positional(parameters):
        return [each for each, kind, _ in parameters if kind.startswith("POSITIONAL")]

    assert positional(now)[: len(positional(then))] == positional(then), name
    defaults = {each: default for each, _, default in now}
    if "flags" in defaults:  # the keywords of `simulate`
        defaults |= dict.fromkeys(Flags.__annotations__, "None") | {"weight_clip": "True"}
    for each, _, default in then:
        assert each in defaults, f"{name} lost {each}"
        assert default in (None, defaults[each]), f"{name} changed the default of {each}"
    required = {each for each, kind, default in now if default is None and "VAR" not in kind}
    assert required <= {each for each, _, _ in then}, f"{name} needs more"


@pytest.mark.parametrize("module", [*surface.MODULES, *surface.OPERATOR_MODULES])
def test_names_and_parameters(module):
    if module == "gelite.torch":
        pytest.importorskip("torch")
    now = surface.names(module)
    for name, then in pinned(module).items():
        assert name in now
        if then is not None:
            assert_takes_the_same_calls(name, then, now[name])


def test_operators_take_the_same_dtypes_and_give_the_same_outputs():
    now = surface.operator_types()
    for name, ports in pinned("dtypes").items():
        assert now[name]["->"] == ports.pop("->"), name
        for port, dtypes in ports.items():
            assert {*dtypes.split()} <= {*now[name][port].split()}, (name, port)


def test_flags():
    now = surface.flags()
    for command, flags in pinned("flags").items():
        assert {*flags} <= {*now[command]}, command
