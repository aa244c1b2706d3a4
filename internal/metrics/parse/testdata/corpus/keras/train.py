"""Keras with verbose=1 or verbose=2, as the first argument selects."""

import sys
from dataclasses import replace

import keras

from expectations import Expectations
from synthetic import FEATURE_COUNT, make_classification

verbosity = {"verbose1": 1, "verbose2": 2}[sys.argv[1]]
keras.utils.set_random_seed(0)
model = keras.Sequential([keras.Input((FEATURE_COUNT,)), keras.layers.Dense(16, "relu"), keras.layers.Dense(2, "softmax")])
model.compile(keras.optimizers.Adam(0.03), "sparse_categorical_crossentropy", metrics=["accuracy"])
model.summary()
callbacks = [
    keras.callbacks.ModelCheckpoint("best.keras", save_best_only=True, verbose=1),
    keras.callbacks.ReduceLROnPlateau(patience=2, verbose=1),
    keras.callbacks.EarlyStopping(patience=3, restore_best_weights=True, verbose=1),
]
if verbosity == 2:
    callbacks.append(keras.callbacks.CSVLogger("history.csv"))
features, labels = make_classification(300, 0)
history = model.fit(features, labels, validation_split=0.3, epochs=12, verbose=verbosity, callbacks=callbacks).history

expected = Expectations("Keras", keras.__version__)
expected.add_series("loss", history["loss"], 1e-4, "The unqualified label wins over val_loss.")
expected.add_series("val_loss", history["val_loss"], 1e-4, "The messages of ModelCheckpoint mention val_loss but are not reports.")
expected.add_series("val_accuracy", history["val_accuracy"], 1e-4, "One value for each epoch.")
if verbosity == 2:
    table = replace(expected, file="history.csv")
    table.add_series("val_loss", history["val_loss"], 1e-6, "A column of CSVLogger's file.")
    table.add_series("accuracy", history["accuracy"], 1e-6, "The unqualified column wins over val_accuracy.")
