PYTHON ?= python3
BIN := $(CURDIR)/.venv/bin
export PATH := $(BIN):$(PATH)

.PHONY: demo test lint export outputs lab

demo: .venv/.installed
	anovalit demo --report report.html

test: .venv/.installed-dev
	pytest -n 2

lint: .venv/.installed-dev
	ruff check .
	ruff format --check .
	mypy

export: .venv/.installed-dev
	python -m scripts.notebooks export

outputs: .venv/.installed-dev
	python -m scripts.notebooks run

lab: .venv/.installed-lab
	jupyter lab nbs/tutorials

.venv/.installed: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --editable .
	touch $@

.venv/.installed-%: .venv/.installed
	$(BIN)/pip install --quiet --editable '.[$*]'
	touch $@
