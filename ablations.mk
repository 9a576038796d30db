# For this target alone: the TPU targets have another default.
ablations: CONFIG ?= aokvqa
SEEDS ?= 3

# The demo has scenes of its own, and starts straight from BERT.
is_demo = $(filter demo,$(CONFIG))

.PHONY: ablations
ablations: install ## Run the supplement's comparisons; takes CONFIG=, SEEDS= and ONLY="no-commonsense"
	$(if $(is_demo),@test -e "$(WORK)/demo/data" || $(MAKE) --no-print-directory demo,$(pretrained))
	$(VLC) ablations "$(CONFIG)" --out "$(WORK)/ablations/$$(basename "$(CONFIG)" .yaml)" \
		$(if $(is_demo),--data "$(WORK)/demo/data",--data "$(DATA)" --init "$(WORK)/vqa/run") \
		--seeds $(SEEDS) $(if $(ONLY),--only $(ONLY)) $(OPTIONS)
