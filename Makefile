PYTHON ?= python3
VENV ?= .venv

.PHONY: demo test lint docs benchmark

demo: $(VENV)/.run
	$(VENV)/bin/spinsweep run phase_diagram

test: $(VENV)/.test
	$(VENV)/bin/pytest -q -n auto --dist worksteal

lint: $(VENV)/.lint
	$(VENV)/bin/ruff check .
	$(VENV)/bin/ruff format --check .
	$(VENV)/bin/mypy
	$(VENV)/bin/lint-imports

docs: $(VENV)/.run
	$(VENV)/bin/python docs/generate.py

benchmark: $(VENV)/.bench
	$(VENV)/bin/python -m benchmarks

$(VENV)/.run: pyproject.toml
	$(PYTHON) -m venv $(VENV)
	$(VENV)/bin/pip install --quiet --editable .
	touch $@

$(VENV)/.test $(VENV)/.lint $(VENV)/.bench: $(VENV)/.%: $(VENV)/.run
	$(VENV)/bin/pip install --quiet --editable ".[$*]"
	touch $@
