# TPU VMs; see docs/scaling.md. `make --dry-run TARGET` prints the gcloud commands and runs none.

TPU ?= vlc-jax
TPU_TYPE ?= v5litepod-16
TPU_RUNTIME ?= v2-alpha-tpuv5-lite
tpu-%: CONFIG ?= vqa

required = $(or $($(1)),$(error Set $(1), as in $(1)=$(2)))
quoted = '$(subst ','\'',$(1))'

tpu_vm = gcloud compute tpus tpu-vm
tpu_place = --zone=$(call required,ZONE,us-west4-a)$(if $(PROJECT), --project=$(PROJECT))
on_workers = $(tpu_vm) ssh $(TPU) $(tpu_place) --worker=all --command=$(call quoted,$(1))

tpu_bucket = $(patsubst %/,%,$(call required,BUCKET,gs://my-bucket))
tpu_records = $(tpu_bucket)/$(CONFIG)/records
tpu_run = $(or $(RUN),$(tpu_bucket)/$(CONFIG)/run)
tpu_archive = $(WORK)/vlc-jax.tar.gz
tpu_trainer = $$(cat train.pid 2>/dev/null)

# The images' own Python is too old for JAX, so uv fetches one.
tpu_install = mkdir -p vlc-jax && tar -xzf vlc-jax.tar.gz -C vlc-jax \
	&& python3 -m pip install --quiet --user uv \
	&& { test -d tpu-venv || python3 -m uv venv --python 3.14 tpu-venv; } \
	&& python3 -m uv pip install --quiet --python tpu-venv --editable "./vlc-jax[tpu]"
# Detached, so that training outlives the connection.
tpu_train = if kill -0 $(tpu_trainer) 2>/dev/null; then echo Already training.; exit 1; fi; \
	nohup tpu-venv/bin/vlc-jax train $(CONFIG) --records $(tpu_records) --out $(tpu_run) \
	$(if $(INIT),--init $(INIT)) $(OPTIONS) --distributed >train.log 2>&1 </dev/null \
	& echo $$! >train.pid
tpu_stop = kill $(tpu_trainer) 2>/dev/null; \
	while kill -0 $(tpu_trainer) 2>/dev/null; do sleep 1; done; rm -f train.pid
tpu_evaluate = tpu-venv/bin/vlc-jax evaluate $(tpu_run) --records $(tpu_records) --distributed

.PHONY: tpu-upload tpu-create tpu-install tpu-train tpu-logs tpu-stop tpu-evaluate tpu-delete

tpu-upload: ## Copy the prepared records of CONFIG to BUCKET
	gcloud storage rsync "$(WORK)/$(CONFIG)/records" $(tpu_records) --recursive

tpu-create: ## Create a spot TPU VM in ZONE; TPU, TPU_TYPE and TPU_RUNTIME choose which
	$(tpu_vm) create $(TPU) $(tpu_place) --accelerator-type=$(TPU_TYPE) --version=$(TPU_RUNTIME) --spot

tpu-install: ## Install this checkout, without PyTorch, on all its workers
	@mkdir -p "$(WORK)"
	tar -czf "$(tpu_archive)" --exclude=__pycache__ vlc_jax configs setup.cfg pyproject.toml README.md
	$(tpu_vm) scp "$(tpu_archive)" $(TPU): $(tpu_place) --worker=all
	$(call on_workers,$(tpu_install))

tpu-train: ## Start or resume training CONFIG on all workers, with records and run in BUCKET
	$(call on_workers,$(tpu_train))

tpu-logs: ## Show the end of each worker's log
	$(call on_workers,tail -n 20 train.log)

tpu-stop: ## Save and stop
	$(call on_workers,$(tpu_stop))

tpu-evaluate: ## Score the run on all workers
	$(call on_workers,$(tpu_evaluate))

tpu-delete: ## Delete the TPU VM; the run stays in the bucket
	$(tpu_vm) delete $(TPU) $(tpu_place)
