PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test lint docs wheel reproduce

demo: .venv/.base
	$(BIN)/recoup run studies/demo.toml

# A third process fills the time in which others wait for jobs. By default, the files with a few long tests would run last.
test: .venv/.test
	$(BIN)/python -m pytest -ra --numprocesses 3 --dist loadfile --no-loadscope-reorder $(PYTEST_ARGS)

lint: .venv/.lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: .venv/.docs
	$(BIN)/mkdocs build

wheel:
	$(PYTHON) tools/check_wheel.py

reproduce: .venv/.base
	$(BIN)/python tools/reproduce.py $(STUDIES)

$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.exit(0 if sys.version_info >= (3, 11) else "recoup needs Python 3.11 or later: try make PYTHON=python3.12")'
	$(PYTHON) -m venv .venv

# Each stamp file records that one set of dependencies matches pyproject.toml.
.venv/.base: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --disable-pip-version-check --editable .
	@touch $@

.venv/.test .venv/.lint .venv/.docs: .venv/.%: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --disable-pip-version-check --editable '.[$*]'
	@touch $@ .venv/.base
