"""The processor that kernels are compiled for.

It is the host's level of instructions, which many models share, so that kernels compiled elsewhere
serve it. `GELITE_CPU_LEVEL` names another level, and `NUMBA_CPU_NAME` one model.
`GELITE_TARGET_TRIPLE` names another architecture, whose code can be compiled but not run.
"""

import os
import sys
from contextlib import suppress
from functools import cache
from itertools import takewhile
from pathlib import Path
from typing import Any

from gelite.core.errors import ArgumentError

_V3, _V4 = "avx2 bmi1 bmi2 f16c fma abm movbe", "avx512bw avx512cd avx512dq avx512vl"
# From the highest down: a model for LLVM, and as Linux names them, the features that it has and
# those that are added to it.
LEVELS = {
    "avx512-bf16": ("x86-64-v4", f"{_V3} {_V4}", "avx512_vnni avx512_bf16 avx512vbmi avx512_vbmi2"),
    "avx512-vnni": ("x86-64-v4", f"{_V3} {_V4}", "avx512_vnni"),
    "avx512": ("x86-64-v4", f"{_V3} {_V4}", ""),
    "avx2-vnni": ("x86-64-v3", _V3, "avx_vnni"),
    "avx2": ("x86-64-v3", _V3, ""),
}


def _llvm() -> Any:
    import llvmlite.binding  # a process that finds its level and its kernels does without

    return llvmlite.binding


def _host_facts() -> set[str]:
    """The words in which Linux describes the first core."""
    with suppress(OSError), Path("/proc/cpuinfo").open() as lines:
        return set("".join(takewhile(str.strip, lines)).split())
    return set()


_NAMED_TRIPLE, _NAMED_MODEL = map(os.environ.get, ("GELITE_TARGET_TRIPLE", "NUMBA_CPU_NAME"))
_IS_HOST = not (_NAMED_TRIPLE or _NAMED_MODEL)
_ARCHITECTURE = _NAMED_TRIPLE or os.uname().machine
IS_X86 = _ARCHITECTURE.startswith("x86_64")
IS_ARM = _ARCHITECTURE.startswith(("aarch64", "arm64"))
_HOST = _host_facts() if _IS_HOST and IS_X86 else set()
IS_AMD = "AuthenticAMD" in _HOST or (_NAMED_MODEL or "").startswith("znver")


def _level() -> str | None:
    if named := os.environ.get("GELITE_CPU_LEVEL"):
        if named not in LEVELS:
            raise ArgumentError(f"GELITE_CPU_LEVEL must be one of {', '.join(LEVELS)}, got {named}")
        return named
    needs = ((name, f"{own} {added}".split()) for name, (_, own, added) in LEVELS.items())
    found = next((name for name, features in needs if _HOST.issuperset(features)), None)
    return None if "NUMBA_CPU_FEATURES" in os.environ else found


if LEVEL := _level():
    CPU, _, _added = LEVELS[LEVEL]
    FEATURES = ",".join(f"+{name.replace('_', '')}" for name in _added.split())
else:
    CPU = _llvm().get_host_cpu_name() if _IS_HOST else _NAMED_MODEL or "generic"
    FEATURES = _llvm().get_host_cpu_features().flatten() if _IS_HOST else ""
    FEATURES = os.environ.get("NUMBA_CPU_FEATURES", FEATURES)
NAME = f"{_ARCHITECTURE} {sys.platform} {CPU} {FEATURES}"


@cache
def _target() -> Any:
    llvm = _llvm()
    if _NAMED_TRIPLE:
        llvm.initialize_all_targets(), llvm.initialize_all_asmprinters()
    else:
        llvm.initialize_native_target(), llvm.initialize_native_asmprinter()
    return llvm.Target.from_triple(_NAMED_TRIPLE or llvm.get_process_triple())


def machine() -> Any:
    """Position-independent code reaches its constants without loading a 64-bit address for each."""
    return _target().create_target_machine(CPU, FEATURES, reloc="pic", codemodel="small", jit=True)


_PROBE = """
define void @probe(ptr %bytes, ptr %halves, ptr %floats) {
  %b = load <64 x i8>, ptr %bytes
  %twice = add <64 x i8> %b, %b
  store <64 x i8> %twice, ptr %bytes
  %h = load <8 x half>, ptr %halves
  %f = fpext <8 x half> %h to <8 x float>
  store <8 x float> %f, ptr %floats
  ret void
}
"""
_DOT_PROBE = """
define i32 @bytes(<16 x i8> %a, <16 x i8> %b) {
  %x = EXTEND <16 x i8> %a to <16 x i32>
  %y = sext <16 x i8> %b to <16 x i32>
  %products = mul <16 x i32> %x, %y
  %sum = call i32 @llvm.vector.reduce.add.v16i32(<16 x i32> %products)
  ret i32 %sum
}
define <16 x bfloat> @halves(<16 x float> %x) {
  %y = fptrunc <16 x float> %x to <16 x bfloat>
  ret <16 x bfloat> %y
}
declare i32 @llvm.vector.reduce.add.v16i32(<16 x i32>)
""".replace("EXTEND", "zext" if IS_X86 else "sext")


def _x86_abilities() -> tuple[bool, bool, bool]:
    """AVX-512, AVX2, and conversion of float16."""
    if not IS_X86:
        return False, False, False
    if LEVEL:
        return LEVEL.startswith("avx512"), True, True
    # LLVM does not list the features of a model, but the code that it emits shows them.
    code = machine().emit_assembly(_llvm().parse_assembly(_PROBE))
    adds = "".join(line for line in code.splitlines() if "paddb" in line)
    return "zmm" in adds, "mm" in adds and "xmm" not in adds, "vcvtph2ps" in code


def _dot_abilities() -> tuple[bool, bool, bool]:
    """VNNI at the full width of a register, Arm's dot product, and AVX512-BF16."""
    if LEVEL:
        return "vnni" in FEATURES, False, "bf16" in FEATURES
    code = machine().emit_assembly(_llvm().parse_assembly(_DOT_PROBE))
    return "vpdpbusd" in code, "sdot" in code, HAS_AVX512 and "vcvtneps2bf16" in code


HAS_AVX512, HAS_AVX2, _HAS_F16C = _x86_abilities()
HAS_VNNI, HAS_SDOT, HAS_BFLOAT16_DOT = _dot_abilities()
CONVERTS_FLOAT16 = _HAS_F16C or IS_ARM

# Every vector has this many lanes, whatever their type; LLVM splits one that outgrows a register.
# Below AVX-512 that is two registers' worth of float32, as two chains of work hide each other's
# latency.
LANES = 16 if HAS_AVX2 else 8

REGISTER_BITS = 512 if HAS_AVX512 else 256 if HAS_AVX2 else 128

# How many float32 vectors the registers hold.
REGISTERS = 32 if HAS_AVX512 else 16 if IS_ARM else 8
