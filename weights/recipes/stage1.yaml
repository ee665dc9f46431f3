# The shipped weights, first stage: from random weights, at a steady learning rate.
steps: 6000
learning_rate: 0.003
decay_share: 0
model:
  widths: [24, 40, 48, 64]
  point_width: 128
data:
  pool: 64
  refresh_every: 4
scenes:
  batch: 3
  dense_share: 0.34
  points: 96
  sprites: 6
cycles:
  every: 16
long_cycles:
  batch: 0
