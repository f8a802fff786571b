PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/pip install --quiet --constraint constraints.txt

.PHONY: serve test lint bundle

serve: .venv/.serving
	$(BIN)/mc2f serve $(BUNDLE)

test: lint
	$(BIN)/pytest $(ARGS)

lint: .venv/.developing
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# Rebuilds the shipped bundle: make bundle TRAIN=sst2/train.tsv CALIBRATION=sst2/dev.tsv
bundle: .venv/.serving
	$(if $(and $(TRAIN),$(CALIBRATION)),,$(error name SST-2's files: make bundle TRAIN=train.tsv CALIBRATION=dev.tsv))
	$(BIN)/mc2f train "$(TRAIN)" --calibration "$(CALIBRATION)" --validation "$(CALIBRATION)" \
		--classifier distilbert/distilbert-base-uncased-finetuned-sst-2-english --recipe none \
		--out models/sentiment --overwrite

$(BIN)/pip:
	$(PYTHON) -m venv .venv

.venv/.serving: pyproject.toml constraints.txt | $(BIN)/pip
	$(INSTALL) --editable '.[cpu,report]'
	touch $@

.venv/.developing: pyproject.toml constraints.txt | $(BIN)/pip
	$(INSTALL) --editable '.[cpu,report,ray,dev]'
	touch $@ .venv/.serving
