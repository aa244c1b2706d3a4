"""Prints invented numbers in the shape of nanoGPT's reports. It does not run nanoGPT."""

from expectations import Expectations

# Each row has the iteration, the training and validation estimates, and the loss of one batch.
ROWS = [(0, 4.1931, 4.1877, 4.2016), (100, 2.3058, 2.3712, 2.3544), (200, 1.7426, 1.9083, 1.8139), (300, 1.3895, 1.9641, 1.4672)]

for iteration, train_loss, validation_loss, batch_loss in ROWS:
    print("step", f"{iteration}:", "train loss", f"{train_loss},", "val loss", validation_loss)
    if iteration > 0:
        print("saving checkpoint to out")
    utilization = "3.71%" if iteration > 0 else "-100.00%"
    print("iter", f"{iteration}:", "loss", f"{batch_loss},", "time 41.27ms, mfu", utilization)

expected = Expectations("nanoGPT", "0031515", source="format")
expected.add_series("val loss", [row[2] for row in ROWS], 1e-4, "A space separates the label from the value.")
expected.add_series("train loss", [row[1] for row in ROWS], 1e-4, "A space separates the label from the value.")
expected.add_series("loss", [row[3] for row in ROWS], 1e-4, "The unqualified label of the iter lines wins.")
