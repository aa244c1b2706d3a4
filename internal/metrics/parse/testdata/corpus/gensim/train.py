"""Word2Vec with INFO logging and a callback that prints the loss, since gensim does not log it."""

import logging

import gensim
from gensim.models.callbacks import CallbackAny2Vec

from expectations import Expectations
from synthetic import make_sentences

losses: list[float] = []


class LossReporter(CallbackAny2Vec):
    def on_epoch_end(self, model: gensim.models.Word2Vec) -> None:
        losses.append(model.get_latest_training_loss() - sum(losses))
        print(f"Loss after epoch {len(losses)}: {losses[-1]}")


logging.basicConfig(format="%(asctime)s : %(levelname)s : %(message)s", level=logging.INFO)
sentences = [text.split() for _, text in make_sentences(400, 0)]
gensim.models.Word2Vec(sentences, vector_size=8, workers=1, epochs=4, compute_loss=True, callbacks=[LossReporter()])

expected = Expectations("gensim", gensim.__version__)
expected.add_series("Loss", losses, 1e-6, "The epoch number comes between the name and the value.")
expected.add_absent("vector_size", "Occurs only in the description of the model's settings.")
expected.add_absent("window", "Occurs only in the description of the model's settings.")
