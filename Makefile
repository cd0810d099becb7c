PYTHON ?= python3
PYTEST_ARGS ?= -n 3 --dist loadgroup
BIN := .venv/bin

.PHONY: demo test kafka bench chaos

demo: .venv/.fast
	$(BIN)/streamlr demo

test: .venv/.test
	.ci/tools
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/pytest $(PYTEST_ARGS)

kafka: .venv/.fast
	$(BIN)/python -m tests.broker

# Needs Linux and SeaweedFS too. CHAOS_ARGS=soak watches memory instead.
chaos: .venv/.test
	$(BIN)/python -m tests.chaos $(CHAOS_ARGS)

bench: .venv/.bench
	.ci/tools wrk
	$(BIN)/python -m benchmarks $(BENCH_ARGS)

$(BIN)/python:
	$(PYTHON) -m venv .venv

# One stamp for each extra, so that it is installed again only when pyproject.toml changes.
.venv/.fast .venv/.test .venv/.bench: .venv/.%: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --disable-pip-version-check --editable '.[$*]'
	touch $@
