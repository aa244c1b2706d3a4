"""Flax and Optax with absl logging, including dictionaries of JAX arrays."""

import flax
import jax
import optax
from absl import app, logging
from flax import linen

from expectations import Expectations
from synthetic import make_classification

model = linen.Sequential([linen.Dense(16), linen.relu, linen.Dense(2)])


def compute_loss(parameters: optax.Params, features: jax.Array, labels: jax.Array) -> tuple[jax.Array, jax.Array]:
    logits = model.apply(parameters, features)
    return optax.softmax_cross_entropy_with_integer_labels(logits, labels).mean(), (logits.argmax(1) == labels).mean()


def main(_arguments: list[str]) -> None:
    train_set, test_set = make_classification(160, 0), make_classification(97, 1)
    parameters = model.init(jax.random.key(0), train_set[0])
    optimizer = optax.sgd(0.5)
    state = optimizer.init(parameters)
    compute_gradients = jax.jit(jax.value_and_grad(compute_loss, has_aux=True))
    logging.info("Hyperparameters: %s", {"learning_rate": 0.5, "momentum": 0.0, "num_epochs": 5})
    rows = []
    for epoch in range(1, 6):
        (train_loss, _), gradients = compute_gradients(parameters, *train_set)
        updates, state = optimizer.update(gradients, state)
        parameters = optax.apply_updates(parameters, updates)
        test_loss, test_accuracy = jax.jit(compute_loss)(parameters, *test_set)
        logging.info(
            "epoch:%3d, train_loss: %.4f, test_loss: %.4f, test_accuracy: %.2f", epoch, train_loss, test_loss, 100 * test_accuracy
        )
        logging.info("%s", {"error_rate": 1 - test_accuracy})
        rows.append((train_loss, test_loss, 100 * test_accuracy, 1 - test_accuracy))
    train_losses, test_losses, accuracies, error_rates = zip(*rows, strict=True)

    expected = Expectations("Flax", flax.__version__)
    expected.add_series("train_loss", train_losses, 1e-4, "Each line has absl's prefix.")
    expected.add_series("test_loss", test_losses, 1e-4, "Each line has absl's prefix.")
    expected.add_series("accuracy", accuracies, 0.01, "test_accuracy is the only label.")
    expected.add_series("error_rate", error_rates, 1e-6, "The value is printed as Array(value, dtype=float32).")
    expected.add_absent("momentum", "Occurs only in the echoed hyperparameters.")


app.run(main)
