PYTHON ?= python$(shell cat .python-version)
BIN := .venv/bin

.PHONY: demo test test-extended lint bench gpu-check results

demo: .venv/installed-base
	$(BIN)/python train.py split=holdout

test: .venv/installed-dev
	$(BIN)/pytest --numprocesses auto --maxprocesses 4 --dist worksteal -q -m "not full_size and not extended"

test-extended: .venv/installed-dev
	$(BIN)/pytest --numprocesses auto --maxprocesses 4 --dist worksteal -q -m extended

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: .venv/installed-bench
	$(BIN)/python scripts/bench/run.py $(ARGS)

gpu-check: .venv/installed-dev
	$(BIN)/python -c "from retinalab.inference.devices import choose_device; choose_device('cuda')"
	$(BIN)/pytest tests/gpu tests/models/test_retfound.py --numprocesses auto --maxprocesses 4 --dist worksteal -q
	$(BIN)/python scripts/bench/run.py training features folds

results: .venv/installed-base
	$(BIN)/python scripts/results/run.py $(ARGS)

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/installed-%: pyproject.toml | $(BIN)/python
	$(BIN)/pip install --quiet --editable "$(if $(filter base,$*),.,.[$*])"
	touch $@
