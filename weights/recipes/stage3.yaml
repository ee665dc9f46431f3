# The shipped weights, third stage: harder scenes, at a steady learning rate.
seed: 2
steps: 6304
learning_rate: 0.002
decay_share: 0
checks: 0
data:
  frame_size: 256
  pool: 64
  refresh_every: 3
scenes:
  max_shrink: 2.5
  grain: 0
cycles:
  every: 10
long_cycles:
  batch: 0
