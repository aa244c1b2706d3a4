seed: 0
model:
  hidden_size: 16
  dropout: 0.0
optimizer:
  lr: 0.02
loss_weights:
  loss: 1.0
  auxiliary: 0.3
early_stopping:
  monitor: val/loss
  patience: 10
epochs: 5
