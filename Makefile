# Every target sets up what it needs in .venv.
PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test test-portability test-arm test-oldest test-long lint generate kernels wheel-check bench

# The audit is meant to fail, with status 1: it finds the overflow, and the nodes to keep in float32.
TONES := examples/tones
CHIP := --soc Ascend910B3
INFER := $(BIN)/gelite infer --model build/demo/tones.onnx --input $(TONES)/clips --output build/demo $(CHIP)
demo: .venv/has-gelite
	mkdir -p build/demo
	$(BIN)/gelite adapt $(TONES)/model.onnx --out build/demo/tones.onnx $(CHIP)
	$(INFER) --output_dirname float16
	$(BIN)/python $(TONES)/score.py build/demo/float16
	$(BIN)/gelite audit build/demo/tones.onnx --input-set $(TONES)/clips $(CHIP) --write-keep-dtype build/demo/keep.cfg; test $$? = 1
	$(INFER) --output_dirname kept --keep-dtype build/demo/keep.cfg
	$(BIN)/python $(TONES)/score.py build/demo/kept

test: .venv/has-test
	$(BIN)/pytest -q -n auto --dist worksteal

# The kernels as a processor with AVX2 alone runs them, and the vector layer as one without AVX does.
VECTORS := tests/cpu/test_simd.py tests/cpu/test_guard_pages.py tests/ops/softmax
test-portability: .venv/has-test
	NUMBA_CPU_NAME=haswell $(BIN)/pytest -q -n auto --dist worksteal -m portability tests/ops/test_memory_safety.py
	NUMBA_CPU_NAME=haswell $(BIN)/pytest -q -n auto --dist worksteal $(VECTORS)
	NUMBA_CPU_NAME=generic $(BIN)/pytest -q -n auto --dist worksteal $(VECTORS)

# Every operator's kernels under an emulator of 64-bit Arm. Needs Debian's qemu-user-static.
test-arm: .venv/has-test
	bash tools/test_arm.sh $(BIN)/python

test-oldest:
	bash tools/test_oldest.sh $(PYTHON)

# Needs about 12 GB of memory.
test-long: .venv/has-test
	GELITE_TEST_EXAMPLES=200 $(BIN)/pytest -q -n auto --dist worksteal tests/ops/test_memory_safety.py
	NUMBA_CPU_NAME=haswell $(BIN)/pytest -q -n auto --dist worksteal tests/ops tests/cpu tests/graph
	NUMBA_CPU_NAME=generic $(BIN)/pytest -q -n auto --dist worksteal tests/ops tests/cpu tests/graph
	$(BIN)/pytest -q -m slow

lint: .venv/has-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy --strict src
	$(BIN)/lint-imports

generate: .venv/has-gelite
	$(BIN)/python -m tools.generate

# After an edit of a kernel: compile those that come with the package again.
kernels: .venv/has-gelite
	$(BIN)/pip install --quiet --no-deps --editable .

wheel-check:
	bash tools/check_install.sh $(PYTHON)

bench: .venv/has-bench
	$(BIN)/python -m benchmarks

.venv/has-gelite: pyproject.toml
	test -d .venv || $(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --editable .
	touch $@

.PRECIOUS: .venv/has-%
.venv/has-%: .venv/has-gelite
	$(BIN)/pip install --quiet --editable '.[$*]'
	touch $@
