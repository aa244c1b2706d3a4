# Runs its arguments in the environment that a W&B agent would give them.
directory=${0%/*}
export WANDB_MODE="${WANDB_MODE:-offline}"
export WANDB_RUN_ID="${KATIB_TRIAL_NAME:-run}-$(date +%s)"
export PYTHONPATH="$directory${PYTHONPATH:+:$PYTHONPATH}"
if [ -f "$directory/parameters.yaml" ]; then
	export WANDB_SWEEP_PARAM_PATH="$directory/parameters.yaml"
fi
exec "$@"
