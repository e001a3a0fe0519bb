# Every target but `gpu` sets up what it needs in .venv.
PYTHON ?= python3
GPU_PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test sklearn-tests docs lint bench sweep gpu

demo: .venv/.installed
	$(BIN)/python examples/demo.py

test: .venv/.installed-test
	$(BIN)/python -m pytest $(ARGS)

docs: .venv/.installed-docs
	$(BIN)/mkdocs build --strict
	$(BIN)/python -m pytest docs -q $(ARGS)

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

.venv/.installed: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable .
	touch $@

.venv/.installed-%: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable ".[$*]"
	touch $@
