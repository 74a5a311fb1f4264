PYTHON ?= python3
DATA ?= data
BIN := .venv/bin
PEER := .venv-textattack

.PHONY: demo test lint pytest docs bench

demo: .venv/installed
	$(BIN)/seqfool demo

test: lint pytest

# MkDocs must not be --quiet, or it would count no warning.
lint: .venv/installed-with-extras
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/mkdocs build --strict

# Each worker keeps to neighbouring tests, which share models, until it has none left.
pytest: .venv/installed-with-extras
	$(BIN)/pytest -n 2 --dist worksteal $(PYTEST_FLAGS)

docs: .venv/installed-with-docs
	$(BIN)/mkdocs serve

bench: .venv/installed-with-extras $(PEER)/installed
	PEER_PYTHON=$(PEER)/bin/python NLTK_DATA=$${NLTK_DATA:-$(PEER)/nltk_data} \
	    $(BIN)/python benchmarks/side_by_side.py --data $(DATA) $(CONTESTS)
	$(BIN)/python benchmarks/shortcuts.py --data $(DATA)

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/installed: pyproject.toml constraints.txt | $(BIN)/python
	$(BIN)/pip install --quiet -c constraints.txt -e .
	touch $@

.venv/installed-with-docs: pyproject.toml constraints.txt | $(BIN)/python
	$(BIN)/pip install --quiet -c constraints.txt -e '.[docs]'
	touch $@ .venv/installed

.venv/installed-with-extras: pyproject.toml constraints.txt | $(BIN)/python
	$(BIN)/pip install --quiet -c constraints.txt -e '.[hf,languages,arrow,cluster,server,web,docs,dev]'
	touch $@ .venv/installed .venv/installed-with-docs

# torch goes first, or pip backtracks for minutes. Set NLTK_DATA if you have NLTK's stopwords and wordnet.
$(PEER)/installed: benchmarks/textattack_requirements.txt
	$(PYTHON) -m venv $(PEER)
	$(PEER)/bin/pip install --quiet $$(grep '^torch' $<)
	$(PEER)/bin/pip install --quiet -r $<
	test -n "$$NLTK_DATA" || $(PEER)/bin/python -m nltk.downloader -e -d $(PEER)/nltk_data stopwords wordnet
	touch $@
