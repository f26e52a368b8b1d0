PYTHON ?= python3
SELECT ?= not exhaustive
VENV := .venv
BIN := $(VENV)/bin
INSTALL := $(BIN)/python -m pip install --quiet -c constraints.txt

.PHONY: demo panoptic test test-all test-quick lint

demo: $(VENV)/installed
	$(BIN)/edgemeter demo

# Trains a narrowed Panoptic FPN on rendered rooms, and scores it on unseen ones.
panoptic: $(VENV)/installed
	$(BIN)/python -m examples.panoptic_rooms out/rooms
	$(BIN)/edgemeter train examples/rooms-panoptic.json --data out/rooms --recipe panoptic-small \
		--validation 0.03 -o out/panoptic
	$(BIN)/edgemeter run out/panoptic/best.safetensors --data out/rooms -o out/panoptic-report

test: $(VENV)/installed-dev
	tests/standins/setup.sh
	env -u PYTHONDONTWRITEBYTECODE OMP_NUM_THREADS=1 $(BIN)/pytest -n 2 -m "$(SELECT)"

# A real TensorRT judges the Jetsons' files. It is no dependency of edgemeter.
.standins/tensorrt: | $(BIN)/pip
	$(BIN)/python -m pip install --quiet --no-deps --target $@ \
		'tensorrt-rtx-cu12-bindings==1.7.1.*' 'tensorrt-rtx-cu12-libs==1.7.1.*'

test-all: $(if $(filter Linux-x86_64,$(shell uname -s)-$(shell uname -m)),.standins/tensorrt)
	$(MAKE) test SELECT=

test-quick:
	$(MAKE) test SELECT='not slow and not exhaustive'

lint: $(VENV)/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 11) or sys.exit("edgemeter needs Python 3.11 or later: make PYTHON=python3.11")'
	$(PYTHON) -m venv $(VENV)

$(VENV)/installed: pyproject.toml constraints.txt | $(BIN)/pip
	$(INSTALL) -e .
	@touch $@

# Most of what is installed is never imported, so the tests compile what they use.
$(VENV)/installed-dev: pyproject.toml constraints.txt | $(BIN)/pip
	$(INSTALL) --no-compile -e '.[dev]'
	@touch $@ $(VENV)/installed
