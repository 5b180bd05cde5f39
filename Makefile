PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test lint bench analysis validate

demo: .venv/ready
	$(BIN)/mpfl-sim run wan --out out/demo --force
	$(BIN)/mpfl-sim report out/demo
	$(BIN)/mpfl-sim explore wan --out out/explore --force

test: .venv/ready
	$(BIN)/pytest -q -n auto --dist loadfile

lint: .venv/ready
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: .venv/ready
	$(BIN)/python analysis/bench.py

analysis: .venv/ready
	$(BIN)/python analysis/run_all.py

validate: .venv/ready
	$(BIN)/python analysis/validate.py

.venv/ready: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --editable ".[dev]"
	touch $@
