# For this target alone: the TPU targets have another default.
ablations: CONFIG ?= aokvqa
SEEDS ?= 3

# The demo has scenes of its own, and starts straight from BERT.
is_demo = $(filter demo,$(CONFIG))
drawn = +@test -e "$(WORK)/demo/data" || $(MAKE) --no-print-directory demo
on_demo = --data "$(WORK)/demo/data" $(sets)
on_data = --data "$(DATA)" --init "$(or $(INIT),$(WORK)/vqa/run)" $(OPTIONS)

.PHONY: ablations
ablations: install ## Run the supplement's comparisons; takes CONFIG=, INIT=, SEEDS= and ONLY="no-commonsense"
	$(if $(is_demo),$(drawn),$(if $(INIT),,$(pretrained)))
	$(VLC) ablations "$(CONFIG)" --out "$(WORK)/ablations/$$(basename "$(CONFIG)" .yaml)" \
		--seeds $(SEEDS) $(if $(ONLY),--only $(ONLY)) $(if $(is_demo),$(on_demo),$(on_data))
