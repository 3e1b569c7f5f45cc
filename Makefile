PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/$(if $(filter Windows_NT,$(OS)),Scripts,bin)

.PHONY: demo test lint bench clients sidecar clean

demo: $(VENV)/.has-package
	$(BIN)/meshnode demo

test: $(VENV)/.has-test
	$(BIN)/python -m pytest --numprocesses 3

lint: $(VENV)/.has-test $(VENV)/.has-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: $(VENV)/.has-bench
	$(BIN)/python -m benchmarks

# The packages of the TypeScript and Rust clients, for whichever toolchain is installed.
clients:
	if command -v npm >/dev/null; then cd clients/typescript && npm install --no-audit --no-fund; fi
	if command -v cargo >/dev/null; then cd clients/rust && cargo build --examples; fi

# dist/meshnode/: the `meshnode` command for players who have no Python.
sidecar: $(VENV)/.has-freeze
	$(BIN)/python -m PyInstaller --noconfirm --log-level WARN --workpath build/sidecar clients/sidecar.spec

clean:
	rm -rf $(VENV) build dist

$(VENV)/.has-package: pyproject.toml
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "meshnode needs Python 3.11 or later: try make PYTHON=python3.11")'
	$(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --quiet --disable-pip-version-check --editable .
	$(BIN)/python -m compileall -q meshnode
	@touch $@

# One of the optional dependency groups in pyproject.toml.
$(VENV)/.has-%: $(VENV)/.has-package
	$(BIN)/python -m pip install --quiet --disable-pip-version-check --editable '.[$*]'
	@touch $@
