DATA ?= data
WORK ?= work
PROFILE ?=
# Settings to change, apart by spaces: SET="seed=1 train.epochs=2"
SET ?=

PYTHON ?= python$(shell cat .python-version)
ACCELERATOR := $(shell nvidia-smi -L >/dev/null 2>&1 && echo ,cuda)

BIN := .venv/bin
VLC := $(BIN)/vlc-jax
# A word of SET without "=" goes on with the one before, as in a path with spaces.
space := $() $()
settings = $(subst $(space)<space>,<space>,$(foreach word,$(SET),$(if $(findstring =,$(word)),,<space>)$(word)))
sets = $(subst <space>,$(space),$(settings:%=--set '%'))
OPTIONS = $(if $(PROFILE),--profile $(PROFILE)) $(sets)
# Shared by all targets, so that a COCO image is processed once for the three data sets.
export VLC_JAX_CACHE ?= $(WORK)/cache

prepare = $(VLC) prepare $(1) --data "$(DATA)" --out "$(WORK)/$(1)/records" $(OPTIONS)
train = $(VLC) train $(1) --records "$(WORK)/$(1)/records" --out "$(WORK)/$(1)/run" $(OPTIONS)
evaluate = $(VLC) evaluate "$(WORK)/$(1)/run" --records "$(WORK)/$(1)/records"
# Pretrains unless that is done, without the settings that only fine-tuning can take.
pretrained = +@test -e "$(WORK)/vqa/run/.finished" || $(MAKE) --no-print-directory pretrain-vqa \
	SET='$(filter-out dataset=% knowledge.% text.embedder=% model.inferences=%,$(settings))'

.PHONY: help install demo demo-binary pretrain-vqa finetune-okvqa finetune-aokvqa train-binary \
	compare test test-slow
.NOTPARALLEL:

help:
	@sed -n 's/^\([a-z -]*\):.*## \(.*\)/make \1\n    \2/p' $(MAKEFILE_LIST)

include ablations.mk tpu.mk

demo: install ## Train VLC-BERT on drawn scenes; needs no data set
	$(VLC) demo --out "$(WORK)/demo" $(sets)

demo-binary: install ## Train both binary models on drawn pairs of scenes
	$(VLC) demo --binary --out "$(WORK)/demo-binary" $(sets)

pretrain-vqa: install ## Pretrain VL-BERT on VQA v2; INIT=RUN starts from an imported checkpoint
	$(call prepare,vqa)
	$(call train,vqa) $(if $(INIT),--init "$(INIT)")
	@touch "$(WORK)/vqa/run/.finished"
	$(call evaluate,vqa)

finetune-okvqa finetune-aokvqa: finetune-%: install ## Fine-tune VLC-BERT from the pretraining run
	$(call prepare,$*)
	$(pretrained)
	$(call train,$*) --init "$(WORK)/vqa/run"
	$(call evaluate,$*)

train-binary: install ## Train both binary models on the balanced abstract scenes
	$(call prepare,binary-attention)
	$(call train,binary-attention)
	$(call evaluate,binary-attention)
	$(call prepare,binary-joint)
	$(call train,binary-joint)
	$(call evaluate,binary-joint)

compare: install ## Check parity with PyTorch, then compare speed; ONLY="comet vit" runs some
	$(BIN)/python -m baselines.compare --out "$(WORK)/compare.json" $(ONLY)

test: install .venv/.dev ## Linter, type checker, import rules and tests
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/pytest

test-slow: install .venv/.dev ## The tests that take minutes each
	$(BIN)/pytest -m slow

install: .venv/.preprocess .venv/.spacy-model ## Create .venv; every other target does this itself

$(BIN)/pip:
	"$(PYTHON)" -m venv .venv

.venv/.preprocess .venv/.dev: .venv/.%: setup.cfg | $(BIN)/pip
	$(BIN)/pip install --quiet --editable ".[$*$(ACCELERATOR)]"
	@touch $@

# A failure here stops nothing: a command that needs the model says how to get it.
.venv/.spacy-model: | .venv/.preprocess
	@scripts/install-spacy-model.sh $(BIN)/python && touch $@ || true
