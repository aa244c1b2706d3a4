#!/usr/bin/env bash
# Regenerates the logs and expected.json of the named directories, or of all of them.
# Usage: capture.sh ENVIRONMENT_ROOT [DIRECTORY...]
# Missing conda environments are created under ENVIRONMENT_ROOT. Requires Linux, micromamba and unshare.
set -euo pipefail

environment_root=$(realpath -m "${1:?usage: capture.sh ENVIRONMENT_ROOT [DIRECTORY...]}")
shift
corpus_directory=$(dirname "$(realpath "$0")")
scratch_directory=$(realpath "$(mktemp -d)")
trap 'rm -rf "$scratch_directory"' EXIT

# Each row has a directory, its environment, and the variants of its script. A variant produces VARIANT.log,
# and is the script's argument unless it is "train".
captures='
catboost text train
fairseq text simple json
fastai ml train
fasttext text train
flax ml train
gensim ml train
hydra ml train
ignite ml train
keras ml verbose1 verbose2
lightgbm ml regression early_stopping
lightning ml tqdm_bar rich_bar
mmengine ml train
nanogpt ml train
pytorch ml epoch_lines epoch_bars single_bar traceback
r-gbm text train
r-nnet text trace data_frame named_vector
scikit-learn ml mlp gradient_boosting hist_gradient_boosting classification_report grid_search
scipy ml minimize least_squares
skorch ml train
spacy ml train
stable-baselines3 ml train
statsmodels ml logit ols
transformers ml bars log_metrics
ultralytics ml train
vowpal-wabbit text train
xgboost ml booster regressor cv
'

declare -A packages=(
	[ml]='python=3.12 pytorch=2.8.0=cpu* torchvision tqdm rich lightning=2.6.6 keras=3.15.1 transformers=5.17.0 accelerate
		py-xgboost-cpu=2.1.4 lightgbm=4.7.0=cpu* scikit-learn=1.9.1 fastai=2.8.7 stable-baselines3=2.7.1 ultralytics=8.4.25
		skorch=1.3.1 pytorch-ignite=0.5.2 hydra-core=1.3.7 flax=0.12.6 optax absl-py spacy=3.8.16 mmengine statsmodels=0.15.0
		scipy=1.18.1 gensim=4.4.0 ruff'
	[text]='python=3.10 pytorch=*=cpu* fairseq=0.12.3 fasttext=0.9.2 vowpalwabbit=9.9.0 catboost=1.2.7=py310* setuptools<80
		r-base r-nnet r-gbm=2.2.3 r-jsonlite'
)

create_environment() {
	local name=$1 specifications
	[[ -d $environment_root/$name ]] && return
	read -r -a specifications <<<"${packages[$name]//$'\n'/ }"
	CONDA_OVERRIDE_CUDA='' nice micromamba create -y -p "$environment_root/$name" -c conda-forge "${specifications[@]}"
}

# run_variant runs the script in the working directory, with one thread and in a network namespace that has no route.
run_variant() {
	local prefix=$1 variant=$2 command=(python train.py)
	[[ -f train.R ]] && command=(Rscript train.R)
	[[ $variant != train ]] && command+=("$variant")
	env -i PATH="$prefix/bin:/usr/bin:/bin" HOME="$scratch_directory/home" TMPDIR="$scratch_directory/tmp" LANG=C.UTF-8 \
		CORPUS_LOG="$variant.log" PYTHONUNBUFFERED=1 PYTHONHASHSEED=0 \
		OMP_NUM_THREADS=1 MKL_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1 KERAS_BACKEND=torch JAX_PLATFORMS=cpu \
		HF_HUB_OFFLINE=1 HF_HUB_DISABLE_TELEMETRY=1 YOLO_OFFLINE=true YOLO_AUTOINSTALL=false \
		nice unshare --map-root-user --net "${command[@]}" </dev/null 2>&1
}

replace_paths_and_hosts() {
	LC_ALL=C sed -e "s|$1|/opt/venv|g" -e "s|$scratch_directory/home|/home/user|g" -e "s|$scratch_directory/tmp|/tmp|g" \
		-e 's|https://[^/ ]*/project/|https://example.org/project/|g' -e "s|Linux-$(uname -r)|Linux|g"
}

capture_directory() {
	local directory=$corpus_directory/$1 prefix=$environment_root/$2 variant exit_status expected_status
	local project_directory=$scratch_directory/home/project
	create_environment "$2"
	shift 2
	cd "$scratch_directory"
	rm -rf home
	mkdir -p "$project_directory" home/.config/Ultralytics tmp
	cd "$project_directory"
	cp "$corpus_directory"/*.{py,R} "$directory"/* .
	rm -f ./*.log ./*.csv expected.json
	for variant in "$@"; do
		exit_status=0
		run_variant "$prefix" "$variant" | replace_paths_and_hosts "$prefix" >"$variant.log" || exit_status=$?
		expected_status=0
		[[ $variant == traceback ]] && expected_status=1
		if ((exit_status != expected_status)); then
			tail -n 20 "$variant.log" >&2
			echo "$directory: variant $variant exited with status $exit_status, expected $expected_status" >&2
			exit 1
		fi
	done
	rm -f "$directory"/*.log "$directory"/*.csv
	find . -maxdepth 1 \( -name '*.log' -o -name '*.csv' -o -name expected.json \) -exec cp -t "$directory" {} +
}

mapfile -t rows < <(grep . <<<"$captures")
(($# > 0)) || set -- "${rows[@]%% *}"
for name in "$@"; do
	row=$(awk -v name="$name" '$1 == name' <<<"$captures")
	read -r -a fields <<<"${row:?directory $name is not in the list of captures}"
	capture_directory "${fields[@]}"
	echo "captured $name"
done
