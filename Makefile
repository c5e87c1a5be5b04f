PYTHON ?= python3
BIN := .venv/bin
# uv installs in seconds what takes pip minutes. It does not read pip's settings: behind a mirror, set UV_DEFAULT_INDEX.
INSTALL := $(BIN)/uv pip install -q --python
# The oldest datasets and huggingface_hub that pyproject.toml allows, with the project.
OLDEST := .venv-oldest
# datasets 3.6 alone: it is the last version that runs loading scripts, and ours must need nothing else.
SCRIPT := .venv-script
HUB_TESTS := tests/test_hub_stand_in.py tests/dataset/test_hub_loading.py tests/release/push \
	tests/release/test_any_dataset.py::test_a_repo_is_released_in_place_from_python
# Without this, `datasets` reports each load of a local folder to the Hub.
export HF_UPDATE_DOWNLOAD_COUNTS := 0
# Modules are compiled at their first import, which is quicker than compiling all at install, if the result is kept.
unexport PYTHONDONTWRITEBYTECODE
export PYTHONPYCACHEPREFIX := $(CURDIR)/.venv/pycache

.PHONY: demo test test-newest test-oldest lint sample

demo: .venv/installed
	rm -rf build/demo
	$(BIN)/behaviorbench simulate --out build/demo/raw --scale 0.002
	$(BIN)/behaviorbench build build/demo/raw --out build/demo/tree
	$(BIN)/python -c 'from datasets import load_dataset; print(load_dataset("build/demo/tree", "belief-direct"))'
	$(BIN)/mlcroissant validate --jsonld build/demo/tree/croissant.json
	$(BIN)/behaviorbench check build/demo/tree
	$(BIN)/behaviorbench run belief-direct --data build/demo/tree --model baseline:frequency --out build/demo/frequency.jsonl
	$(BIN)/behaviorbench score belief-direct build/demo/frequency.jsonl --data build/demo/tree

test:
	$(MAKE) -j3 test-newest test-oldest lint

test-newest: .venv/installed-dev $(OLDEST)/installed $(SCRIPT)/installed
	BEHAVIORBENCH_OLDEST_PYTHON=$(CURDIR)/$(OLDEST)/bin/python BEHAVIORBENCH_SCRIPT_PYTHON=$(CURDIR)/$(SCRIPT)/bin/python \
		$(BIN)/pytest -q -n auto --dist worksteal

test-oldest: $(OLDEST)/installed
	$(OLDEST)/bin/pytest -q -p no:cacheprovider $(HUB_TESTS)

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# Rebuilds the bundled sample at the repo's root.
sample: .venv/installed
	$(BIN)/behaviorbench simulate --out build/sample --scale 0.0003
	$(BIN)/behaviorbench build build/sample --out . --jsonl-for belief

$(BIN)/uv:
	$(PYTHON) -m venv .venv
	$(BIN)/pip install -q uv

.venv/installed: pyproject.toml | $(BIN)/uv
	$(INSTALL) .venv -e '.[run,baselines,report]'
	touch $@

.venv/installed-dev: pyproject.toml | $(BIN)/uv
	$(INSTALL) .venv -e '.[dev]'
	touch $@ .venv/installed

$(OLDEST)/installed: pyproject.toml | $(BIN)/uv
	$(PYTHON) -m venv --without-pip $(OLDEST)
	$(INSTALL) $(OLDEST) -e . pytest 'datasets==3.6.*' 'huggingface_hub==1.5.0'
	touch $@

$(SCRIPT)/installed: | $(BIN)/uv
	$(PYTHON) -m venv --without-pip $(SCRIPT)
	$(INSTALL) $(SCRIPT) 'datasets==3.6.*'
	touch $@
