# Each target works alone in a fresh clone, and installs what it needs into .venv and .tools.
BIN := .venv/bin
PYTEST := $(BIN)/pytest --numprocesses 2 --dist loadfile $(PYTEST_FLAGS)

.PHONY: demo stack test test-quick test-integration test-system lint docs runtime dev servers

demo: runtime
	@$(BIN)/acklake demo

stack: dev servers
	@$(BIN)/python -m infra.stack

test: dev
	$(PYTEST) -m "not system and not servers and (not spark or main_job)"

test-quick: dev
	$(PYTEST) -m "not spark and not servers and not system"

test-integration: dev servers
	$(PYTEST) -m "not system and (servers or spark and not main_job)"

test-system: dev servers
	$(PYTEST) -m system

lint: dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: runtime
	$(BIN)/python -m infra.write_tables_page
	$(BIN)/python -m infra.write_commands_page

runtime:
	@bash infra/install-python.sh --no-dev

dev:
	@bash infra/install-python.sh --all-extras

servers:
	@bash infra/install-servers.sh
