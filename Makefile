# Every target but `gpu` sets up what it needs in .venv.
PYTHON ?= python3
GPU_PYTHON ?= python3
BIN := .venv/bin
# The suite runs in a process for each core, up to 4. ARGS="-n0 tests/plot" runs a part, in one.
SUITE = -m pytest -n auto --maxprocesses 4 --dist worksteal $(ARGS)

.PHONY: demo test sklearn-tests docs lint bench sweep gpu
.PHONY: test-everywhere test-oldest test-newest test-bounds test-generic test-avx2

demo: .venv/.installed
	$(BIN)/python examples/demo.py

test: .venv/.installed-test
	$(BIN)/python $(SUITE)

docs: .venv/.installed-docs
	$(BIN)/mkdocs build --strict
	$(BIN)/python -m pytest docs -q $(ARGS)

# The suite again, elsewhere. A compile cache does not know of bounds checks or libraries, so some get their own.
test-everywhere: test-oldest test-newest test-bounds test-generic test-avx2

# The newest pandas refuses the oldest SciPy, and pytest 9.1 deprecates how scikit-learn 1.9.0 lists its checks.
test-oldest: $(BIN)/uv
	$(BIN)/uv pip compile --quiet --resolution lowest-direct --no-deps --python-version 3.11 \
		--extra dask --extra onnx --extra plot pyproject.toml >.venv/oldest.txt
	$(call test_in,$@,3.11,--constraint .venv/oldest.txt "pandas<3" "pytest<9.1")

test-newest: $(BIN)/uv
	$(call test_in,$@,3.13,--upgrade)

test_in = $(BIN)/uv venv --quiet --allow-existing --python $2 .venv/$1 && \
	$(BIN)/uv pip install --quiet --compile-bytecode --python .venv/$1 --editable ".[test]" $3 && \
	NUMBA_CACHE_DIR=$(CURDIR)/.venv/$1 .venv/$1/bin/python $(SUITE)

test-bounds: .venv/.installed-test
	NUMBA_CACHE_DIR=$(CURDIR)/.venv/$@ NUMBA_BOUNDSCHECK=1 $(BIN)/python $(SUITE)

test-generic: .venv/.installed-test
	NUMBA_CPU_NAME=generic NUMBA_CPU_FEATURES= $(BIN)/python $(SUITE) -o testpaths=tests/kernels

test-avx2: .venv/.installed-test
	NUMBA_CPU_NAME=haswell NUMBA_CPU_FEATURES=+avx2,+fma,+bmi2,+popcnt $(BIN)/python $(SUITE) -o testpaths=tests/kernels

# scikit-learn's installed tests, on our classes. ARGS="--pyargs sklearn.tree" runs a part.
sklearn-tests: .venv/.installed-test
	PYTHONPATH=tests/sklearn_suite:$$PYTHONPATH OPENBLAS_NUM_THREADS=1 $(BIN)/python -m pytest -p verdict -q \
		$(or $(ARGS),--whole --pyargs sklearn.ensemble sklearn.tree sklearn.neighbors)

lint: .venv/.installed-test
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy

bench: .venv/.installed-bench
	$(BIN)/python -m pytest benchmarks -q --benchmark-quiet $(ARGS)

sweep: .venv/.installed-bench
	$(BIN)/python -m benchmarks.sweep $(ARGS)

gpu:
	PYTHONPATH=.:kernels $(GPU_PYTHON) benchmarks/gpu_suite.py $(ARGS)

$(BIN)/python:
	$(PYTHON) -m venv .venv

$(BIN)/uv: | $(BIN)/python
	$(BIN)/python -m pip install --quiet uv

.venv/.installed: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable .
	touch $@

.venv/.installed-%: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable ".[$*]"
	touch $@
