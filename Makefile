PYTHON ?= python3
PORT ?= 8000
BIN := $(CURDIR)/.venv/bin
export PATH := $(BIN):$(PATH)

.PHONY: demo test lint export outputs lab docs serve readme install-check

demo: .venv/.installed
	.venv/bin/anovalit demo --report report.html

test: .venv/.installed-dev
	OPENBLAS_NUM_THREADS=1 .venv/bin/pytest -n 2 --dist worksteal

lint: .venv/.installed-dev
	.venv/bin/ruff check .
	.venv/bin/ruff format --check .
	.venv/bin/mypy

export: .venv/.installed-dev
	.venv/bin/python -m scripts.notebooks export

outputs: .venv/.installed-dev
	.venv/bin/python -m scripts.notebooks run

readme: .venv/.installed-dev
	.venv/bin/python -m scripts.site readme

ifeq ($(shell command -v quarto),)
WITH_QUARTO := micromamba run --prefix "$(CURDIR)/.quarto-env"
docs: .quarto-env/bin/quarto
endif

docs: .venv/.installed-dev
	$(WITH_QUARTO) .venv/bin/python -m scripts.site docs

# The site's search works only through a server.
serve: _docs/index.html
	.venv/bin/python -m http.server --bind 127.0.0.1 --directory _docs $(PORT)

_docs/index.html: $(wildcard nbs/*.* nbs/*/*.ipynb nbs/api/*/*.ipynb)
	$(MAKE) docs

install-check:
	PYTHON=$(PYTHON) scripts/check_install.sh

# The tutorials link to the rest of nbs/, so that is the server's root.
lab: .venv/.installed-lab
	.venv/bin/jupyter lab --notebook-dir=nbs --LabApp.default_url=/lab/tree/tutorials/first-fit.ipynb

.venv/.installed: pyproject.toml
	$(PYTHON) -m venv .venv
	.venv/bin/pip install --quiet --editable .
	touch $@

.venv/.installed-%: .venv/.installed
	.venv/bin/pip install --quiet --editable '.[$*]'
	touch $@

.quarto-env/bin/quarto:
	@command -v micromamba >/dev/null || { echo "make docs needs quarto or micromamba on PATH." >&2; exit 1; }
	micromamba create --yes --quiet --prefix "$(CURDIR)/.quarto-env" --channel conda-forge quarto
