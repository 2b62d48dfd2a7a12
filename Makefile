# Every target sets up what it needs. For another Python: make test PYTHON=python3.13 VENV=.venv-3.13
PYTHON ?= python3
VENV ?= .venv
SHARED ?= ../shared
# The kinds of open case that pass.
SOLVED := ^(keep|right|runs|script|shell|start|verdict)-
BIN := $(abspath $(VENV))/bin

.PHONY: demo test test-lowest lint conformance field launches package docs crosscheck bench clean

demo: $(VENV)/.run
	$(BIN)/lrviz plot sample_configs/openpcdet_onecycle.yaml --samples 100

test: $(VENV)/.test
	$(BIN)/pytest -q -n auto

# With the lowest version of each dependency that pyproject.toml allows.
test-lowest:
	$(PYTHON) -m venv --clear .venv-lowest
	.venv-lowest/bin/pip install -q uv
	.venv-lowest/bin/uv pip install -q -p .venv-lowest --resolution lowest-direct -e '.[test]'
	.venv-lowest/bin/pytest -q -n auto

lint: $(VENV)/.lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/python scripts/import_circles.py

# Replays the recorded cases and runs, which are kept beside the checkout.
conformance: $(VENV)/.run
	$(BIN)/python -m compileall -q lrviz
	LRVIZ=$(BIN)/lrviz $(BIN)/python $(SHARED)/conformance/check \
		$(SHARED)/conformance/cases/*.jsonl $(SHARED)/conformance/shipped/*/cases.jsonl
	PATH="$(BIN):$$PATH" $(BIN)/python scripts/check_runs.py $(SHARED)/runs

field: $(VENV)/.run
	LRVIZ=$(BIN)/lrviz $(BIN)/python $(SHARED)/field/check $(SHARED)/field/cases.toml
	LRVIZ=$(BIN)/lrviz $(BIN)/python $(SHARED)/field/check -k '$(SOLVED)' $(SHARED)/field/open.toml

launches: $(VENV)/.run
	LRVIZ=$(BIN)/lrviz $(BIN)/python $(SHARED)/launches/check $(SHARED)/launches/cases.jsonl

# Installs the wheel, then the last commit from its git URL, and tries each away from the checkout.
package:
	rm -rf dist
	$(PYTHON) -m venv --clear .venv-wheel
	.venv-wheel/bin/pip wheel -q --no-deps -w dist .
	.venv-wheel/bin/pip install -q dist/*.whl
	$(PYTHON) scripts/try_install.py .venv-wheel/bin/lrviz
	.venv-wheel/bin/pip install -q --force-reinstall --no-deps "git+file://$(CURDIR)"
	$(PYTHON) scripts/try_install.py .venv-wheel/bin/lrviz

docs: $(VENV)/.run
	$(BIN)/lrviz rules --markdown > docs/rules.md
	$(BIN)/python scripts/transcripts.py README*.md docs/*.md docs/trainers/*.md
	$(BIN)/lrviz plot sample_configs/openpcdet_onecycle.yaml --samples 100 -o docs/onecycle.png
	$(BIN)/python scripts/figures.py docs/figures.md docs/figures

crosscheck: .venv-crosscheck/.ready
	.venv-crosscheck/bin/python scripts/crosscheck

# OPENPCDET=CHECKOUT and RESEARCH=CHECKOUT add the audits that read code. ROWS=audit picks rows.
bench: .venv-peers/.ready
	$(PYTHON) -m venv --clear .venv-bench
	.venv-bench/bin/pip install -q .
	.venv-bench/bin/python scripts/bench --peers .venv-peers \
		--configs $(SHARED)/conformance/shipped/openpcdet/cfgs $(OPENPCDET:%=--checkout %) \
		$(RESEARCH:%=--research %) $(ROWS)

clean:
	rm -rf .venv* dist build .*_cache .hypothesis

$(VENV)/.run: pyproject.toml
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install -q -e .
	touch $@

$(VENV)/.test $(VENV)/.lint: $(VENV)/.%: $(VENV)/.run
	$(BIN)/pip install -q -e '.[$*]'
	touch $@

.venv-crosscheck/.ready: scripts/crosscheck/requirements.txt pyproject.toml
	$(PYTHON) -m venv $(@D)
	$(@D)/bin/pip install -q -r $< -e .
	touch $@

.venv-peers/.ready: scripts/bench/requirements.txt
	$(PYTHON) -m venv $(@D)
	$(@D)/bin/pip install -q -r $<
	touch $@
