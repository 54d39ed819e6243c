# Each target sets up its own virtual environment. `make run ARGS="--env Pendulum"` passes flags on.
PYTHON ?= $(shell for python in python3.11 python3.12 python3; do \
	$$python -c 'import sys; sys.exit(sys.version_info[:2] not in [(3, 11), (3, 12)])' 2>/dev/null \
	&& echo $$python && break; done)
TORCH ?= torch==2.13.0
INSTALL = -m pip install --quiet --no-compile
# pip compiles nothing, so Python must keep what it compiles.
unexport PYTHONDONTWRITEBYTECODE
# PYTHONSAFEPATH keeps the checkout off the path, so that the tests see what is installed.
PYTEST = PYTHONSAFEPATH=1 OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1

define new_venv
	$(if $(PYTHON),,$(error mtil needs Python 3.11 or 3.12: name one with PYTHON=/path/to/python))
	$(PYTHON) -m venv --clear $(@D)
endef

.PHONY: run test test-fast test-pinned test-newest test-gpu test-lerobot lint docs benchmark

run: .venv/ready
	.venv/bin/python scripts/run_mtbc.py $(ARGS)

test:
	$(MAKE) -j2 test-pinned test-newest

# All but the slow tests, on the checkout.
test-fast: .venv-newest/ready
	$(PYTEST) PYTHONPATH=. .venv-newest/bin/pytest -q -m "not slow and not pinned_only" $(ARGS)

# imitation's own pins: Gymnasium 0.29 and Stable-Baselines3 2.2.
test-pinned: .venv-pinned/ready
	$(PYTEST) .venv-pinned/bin/pytest -q -p no:cacheprovider -m "not newest_only" $(ARGS)

# The newest Gymnasium and Stable-Baselines3, against the built wheel.
test-newest: .venv-newest/ready
	rm -rf dist
	.venv-newest/bin/python -m build --wheel --outdir dist >/dev/null
	.venv-newest/bin/python $(INSTALL) --force-reinstall --no-deps dist/*.whl
	$(PYTEST) .venv-newest/bin/pytest -q -n 2 --dist worksteal -m "not pinned_only" $(ARGS)

test-gpu: .venv-newest/ready
	.venv-newest/bin/python -c 'import sys, torch; sys.exit(0 if torch.cuda.is_available() else "torch finds no GPU")'
	$(PYTEST) PYTHONPATH=. .venv-newest/bin/pytest -q tests/baselines/test_gpu.py $(ARGS)

# The plug-ins, against the real LeRobot. Its environment takes several gigabytes.
test-lerobot: .venv-lerobot/ready
	$(PYTEST) .venv-lerobot/bin/pytest -q -c plugins/lerobot_policy_mtil/pyproject.toml plugins $(ARGS)

lint: .venv-newest/ready
	.venv-newest/bin/ruff format --check .
	.venv-newest/bin/ruff check .
	.venv-newest/bin/mypy

# The site, in site/index.html. A warning, such as a dead link, is an error.
docs: .venv-docs/ready
	rm -rf site
	.venv-docs/bin/sphinx-build --quiet --fail-on-warning --conf-dir docs/site . site

benchmark: .venv-pinned/ready
	.venv-pinned/bin/python scripts/benchmark.py $(ARGS)

.venv/ready: pyproject.toml
	$(new_venv)
	$(@D)/bin/python $(INSTALL) -e .
	touch $@

.venv-docs/ready: pyproject.toml
	$(new_venv)
	$(@D)/bin/python $(INSTALL) -e ".[docs]"
	touch $@

.venv-pinned/ready: pyproject.toml
	$(new_venv)
	$(@D)/bin/python $(INSTALL) "$(TORCH)" -e ".[dev,experts,imitation,robots]"
	touch $@

.venv-newest/ready: pyproject.toml
	$(new_venv)
	$(@D)/bin/python $(INSTALL) "$(TORCH)" "gymnasium>=1" "minari[create]" ".[cluster,dev,experts,language,minari,robots]"
	$(@D)/bin/python $(INSTALL) --no-deps metaworld==3.1.2
	touch $@

.venv-lerobot/ready: pyproject.toml $(wildcard plugins/*/pyproject.toml)
	python3.12 -m venv $(@D)
	$(@D)/bin/python $(INSTALL) "lerobot[diffusion,training]==0.7.1" pytest timm -e ".[robots]" \
		-e plugins/lerobot_policy_mtil -e plugins/lerobot_env_mtil
	touch $@
