"""PPO on CartPole with periodic evaluation."""

from collections import defaultdict

import gymnasium
import stable_baselines3
from stable_baselines3.common.callbacks import EvalCallback
from stable_baselines3.common.logger import KVWriter, configure

from expectations import Expectations

history: dict[str, list[float]] = defaultdict(list)


class HistoryWriter(KVWriter):
    def write(self, key_values: dict[str, float], key_excluded: dict[str, tuple[str, ...]], step: int = 0) -> None:
        for name, value in key_values.items():
            history[name].append(value)


model = stable_baselines3.PPO("MlpPolicy", "CartPole-v1", n_steps=128, n_epochs=2, verbose=1, seed=0, device="cpu")
logger = configure(None, ["stdout"])
logger.output_formats.append(HistoryWriter())
model.set_logger(logger)
evaluation_environment = gymnasium.make("CartPole-v1")
evaluation_environment.reset(seed=1)
model.learn(640, callback=EvalCallback(evaluation_environment, eval_freq=300, n_eval_episodes=2))

expected = Expectations("Stable-Baselines3", stable_baselines3.__version__)
expected.add_series("ep_rew_mean", history["rollout/ep_rew_mean"], 0.051, "A cell with three significant digits.")
expected.add_series("rollout/ep_rew_mean", history["rollout/ep_rew_mean"], 0.051, "The logger's key: the section and the row.")
expected.add_series("mean_reward", history["eval/mean_reward"], 0.51, "A row of the eval section; New best mean reward! is prose.")
expected.add_series("loss", history["train/loss"], 0.051, "The row loss wins over entropy_loss, value_loss and policy_gradient_loss.")
expected.add_series("explained_variance", history["train/explained_variance"], 1e-3, "Small values of either sign.")
