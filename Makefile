PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/pip install --quiet --constraint constraints.txt

.PHONY: serve test quick fuzz lint bundle bench gpu

serve: .venv/.serving
	$(BIN)/mc2f serve $(BUNDLE)

test: lint
	$(BIN)/pytest $(ARGS)

# For everyday work: no server, no training run and no download.
quick: .venv/.developing
	$(BIN)/ruff check .
	$(BIN)/pytest -m 'not slow and not hub' $(ARGS)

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

# Compares speeds: make bench SHORT=sst2/test.tsv LONG=imdb/test.tsv; docs/performance.md has the ARGS.
bench: .venv/.developing .peers/litserve
	$(if $(SHORT),,$(error name a file of texts, or two: make bench SHORT=sentences.tsv LONG=reviews.tsv))
	$(BIN)/python -m benchmarks.speed "$(SHORT)" $(if $(LONG),"$(LONG)") $(ARGS)

# On a machine with a GPU: the CUDA tests, and our own speed if the same files as for `bench` are named.
gpu: .venv-gpu/.installed
	.venv-gpu/bin/mc2f classify --device cuda 'a first text'
	.venv-gpu/bin/pytest -m cuda $(ARGS)
	$(if $(and $(SHORT),$(LONG)),.venv-gpu/bin/python -m benchmarks.speed "$(SHORT)" "$(LONG)" --ours --scale 30)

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
	$(INSTALL) --editable '.[cpu,report,ray,dev]'
	touch $@ .venv/.serving

# Each peer has an environment of its own, since they pin other versions than ours.
.peers/%: benchmarks/peers/%.txt
	$(PYTHON) -m venv $@
	$@/bin/pip install --quiet --constraint constraints.txt --requirement $<
	touch $@
