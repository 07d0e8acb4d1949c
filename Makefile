PYTHON ?= python3
BIN := .venv/bin
# Three workers fill two cores, since tests also wait.
PYTEST := $(BIN)/pytest -q -n 3 --dist loadfile --no-loadscope-reorder

# The tests start hundreds of Python processes, and each would compile Piste again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: setup demo lint browser test test-long test-quick test-install snapshot bench lock

setup: .venv/.installed

.venv/.installed: pyproject.toml requirements-dev.txt
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet uv
	$(BIN)/uv pip install --quiet --compile-bytecode --python $(BIN)/python -r requirements-dev.txt -e .
	touch $@

demo: setup
	$(BIN)/piste demo

lint: setup
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# The page of `piste graph` is tested in Chromium. Only root can install it; for others without it, those tests skip.
browser:
	@if [ -z "$$PISTE_TEST_BROWSER$$(command -v chromium || command -v chromium-browser || command -v google-chrome)" ] \
		&& [ "$$(id -u)" = 0 ] && command -v apt-get > /dev/null; then \
		apt-get update -qq && DEBIAN_FRONTEND=noninteractive \
		apt-get install -qq --no-install-recommends chromium fonts-dejavu-core > /dev/null; \
	fi

test: setup
	$(MAKE) -j 2 lint browser
	$(PYTEST) -m "not long"

test-long: browser .venv/dbt/.installed
	$(PYTEST) -m long

# Needs no Pulumi CLI, browser or dbt.
test-quick: setup
	$(PYTEST) --quick

test-install: setup
	$(BIN)/pytest -v tests/release/check_installs.py

snapshot: setup
	$(BIN)/python -m tests.release.snapshot

# dbt has pins that clash with ours.
.venv/dbt/.installed: tests/importers/dbt/requirements.txt | setup
	$(BIN)/uv venv --quiet --clear --python $(BIN)/python .venv/dbt
	$(BIN)/uv pip install --quiet --compile-bytecode --python .venv/dbt/bin/python -r $<
	touch $@

# For example: make bench ARGS="deploys --sizes 10 100"
bench: setup .venv/peers/.installed .venv/dbt/.installed .venv/sqlmesh/.installed
	$(BIN)/python -m benchmarks $(ARGS)

.venv/sqlmesh/.installed: benchmarks/changes/requirements.txt | setup
	$(BIN)/uv venv --quiet --clear --python $(BIN)/python .venv/sqlmesh
	$(BIN)/uv pip install --quiet --compile-bytecode --python .venv/sqlmesh/bin/python -r $<
	touch $@

.venv/peers/.installed: benchmarks/tools/requirements.txt | setup
	$(BIN)/uv venv --quiet --clear --python $(BIN)/python .venv/peers
	$(BIN)/uv pip install --quiet --compile-bytecode --python .venv/peers/bin/python -r $<
	touch $@

lock: setup
	$(BIN)/uv pip compile --quiet --universal --python-version 3.11 --extra dev --no-header --no-annotate \
		pyproject.toml -o requirements-dev.txt
	$(BIN)/uv pip compile --quiet --universal --python-version 3.11 --no-header --no-annotate \
		benchmarks/tools/requirements.in -o benchmarks/tools/requirements.txt
	$(BIN)/uv pip compile --quiet --universal --python-version 3.11 --no-header --no-annotate \
		tests/importers/dbt/requirements.in -o tests/importers/dbt/requirements.txt
	$(BIN)/uv pip compile --quiet --universal --python-version 3.11 --no-header --no-annotate \
		benchmarks/changes/requirements.in -o benchmarks/changes/requirements.txt
