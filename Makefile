# make book   build the site in _build/html, running each chapter that has changed
# make test   check the code, the chapters and the built site
# make lab    open the chapters in JupyterLab (on a server: make lab LAB_OPTIONS=--no-browser)
# make oldest run the unit tests on the lower bounds of pyproject.toml (Python 3.11 or 3.12)
# The first of these creates .venv, with Python 3.11 or newer: make book PYTHON=python3.12

PYTHON ?= python3
PYTEST_OPTIONS ?= -n 2 --dist loadfile
BIN := .venv/bin
READY := .venv/installed
OLDEST := _build/oldest
ONE_THREAD := OMP_NUM_THREADS=1 MKL_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1
CHAPTERS := $(wildcard book/*.ipynb book/part*/*.ipynb book/reference/*.ipynb)

export PATH := $(CURDIR)/$(BIN):$(PATH)

.PHONY: book test lab lint unit chapters site oldest clean
.NOTPARALLEL:

book: $(READY)
	$(BIN)/jupyter-book build .

# The build runs every notebook and checks its claims. `make chapters` does that alone, with nbval.
test: lint unit site

lab: $(READY)
	$(BIN)/python -m book.extension
	$(BIN)/jupyter lab book/welcome.ipynb --ServerApp.root_dir=. $(LAB_OPTIONS)

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

unit: $(READY)
	$(ONE_THREAD) $(BIN)/pytest $(PYTEST_OPTIONS)

chapters: $(READY)
	$(ONE_THREAD) PINNLIB_QUIET=1 PINNLIB_STRICT=1 $(BIN)/pytest --nbval-lax --nbval-current-env -n 2 --dist loadscope $(CHAPTERS)

site: book
	$(ONE_THREAD) $(BIN)/pytest -m slow -n 2 --dist loadfile

# nbgrader asks for a newer IPython than Colab's, so the oldest IPython is installed afterwards.
oldest:
	$(PYTHON) -m venv $(OLDEST)
	grep -Eo '"[a-z][a-z0-9-]*>=[0-9.]+' pyproject.toml | sed 's/"//; s/>=/==/' > $(OLDEST)/bounds.txt
	grep -v '^ipython=' $(OLDEST)/bounds.txt > $(OLDEST)/first.txt
	$(OLDEST)/bin/python -m pip install --constraint $(OLDEST)/first.txt --editable '.[book,test,course]'
	$(OLDEST)/bin/python -m pip install --constraint $(OLDEST)/bounds.txt --no-warn-conflicts ipython
	. $(OLDEST)/bin/activate && $(ONE_THREAD) pytest $(PYTEST_OPTIONS)

clean:
	rm -rf _build

$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 11) or sys.exit("The book needs Python 3.11 or newer. Name one, as in: make book PYTHON=python3.12")'
	$(PYTHON) -m venv .venv

$(READY): requirements.txt pyproject.toml | $(BIN)/pip
	$(BIN)/python -m pip install --constraint requirements.txt --editable '.[book,test,course]'
	touch $@
