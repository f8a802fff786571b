PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/pip install --quiet --constraint constraints.txt
# Three workers keep two cores busy, since many tests wait for a server. Each takes a whole file at a time,
# so that the file's servers start once.
PYTEST := $(BIN)/pytest --numprocesses 3 --dist loadfile --no-loadscope-reorder

.PHONY: serve test pytest quick fuzz lint bundle abuse bench gpu

serve: .venv/.serving
	$(BIN)/mc2f serve $(BUNDLE)

test: .venv/.developing
	$(MAKE) --no-print-directory --jobs 2 lint pytest

pytest: .venv/.developing
	$(PYTEST) --durations 15 $(ARGS)

# For everyday work: no server, no training run and no download.
quick: .venv/.developing
	$(BIN)/ruff check .
	$(PYTEST) -m 'not slow and not hub' $(ARGS)

# Ten minutes in all of seeded random requests, config files, tables and texts.
fuzz: .venv/.developing
	MC2F_FUZZ_SECONDS=200 $(BIN)/pytest tests/server/test_fuzzing.py tests/tables/test_fuzzing.py tests/models/reader/test_reader_fuzz.py

lint: .venv/.developing
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# Rebuilds the shipped bundle: make bundle TRAIN=sst2/train.tsv CALIBRATION=sst2/dev.tsv SYNONYMS=neighbours.tsv
bundle: .venv/.serving
	$(if $(and $(TRAIN),$(CALIBRATION),$(SYNONYMS)),,$(error name the files TRAIN, CALIBRATION and SYNONYMS; see docs/training.md))
	$(BIN)/mc2f train "$(TRAIN)" --calibration "$(CALIBRATION)" --validation "$(CALIBRATION)" \
		--classifier distilbert/distilbert-base-uncased-finetuned-sst-2-english --synonyms "$(SYNONYMS)" \
		--epochs 3 --learning-rate 4e-5 --compact --out models/bundle/sentiment --overwrite

# Rebuilds builtin:abuse: make abuse TRAFFIC="reddit.txt wikipedia.tsv hostile.txt"; docs/defend.md names the data.
abuse: .venv/.serving
	$(if $(TRAFFIC),,$(error name the files of TRAFFIC; see docs/defend.md))
	$(BIN)/mc2f defend unitary/toxic-bert $(TRAFFIC) --out models/bundle/abuse --overwrite

# Compares speeds: make bench TRAFFIC="reddit.txt wikipedia.tsv" ARGS="--weights 3 1"; docs/measurements.md has more.
bench: .venv/.developing .peers/litserve
	$(if $(TRAFFIC),,$(error name one file of texts or more: make bench TRAFFIC=comments.txt))
	$(BIN)/python -m benchmarks.speed $(or $(BUNDLE),builtin:abuse) $(TRAFFIC) $(ARGS)

# On a machine with a GPU: the CUDA tests, and our own speed if TRAFFIC is named as for `bench`.
gpu: .venv-gpu/.installed
	.venv-gpu/bin/mc2f classify --device cuda 'a first text'
	.venv-gpu/bin/pytest -m cuda $(ARGS)
	$(if $(TRAFFIC),.venv-gpu/bin/python -m benchmarks.speed $(or $(BUNDLE),builtin:abuse) $(TRAFFIC) --ours --scale 30)

# An environment of its own, since the extras `cpu` and `gpu` overwrite each other.
.venv-gpu/.installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv-gpu
	.venv-gpu/bin/pip install --quiet --constraint constraints.txt --editable '.[gpu,report,dev]'
	touch $@

$(BIN)/pip:
	$(PYTHON) -m venv .venv

.venv/.serving: pyproject.toml constraints.txt | $(BIN)/pip
	$(INSTALL) --editable '.[cpu,report]'
	touch $@

.venv/.developing: pyproject.toml constraints.txt | $(BIN)/pip
	$(INSTALL) --editable '.[cpu,report,ray,dev,clients]'
	touch $@ .venv/.serving

# Each peer has an environment of its own, since they pin other versions than ours.
.peers/%: benchmarks/peers/%.txt
	$(PYTHON) -m venv $@
	$@/bin/pip install --quiet --constraint constraints.txt --requirement $<
	touch $@
