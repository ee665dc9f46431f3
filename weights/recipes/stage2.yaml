# The shipped weights, second stage: larger views, and a learning rate that falls to zero.
seed: 1
steps: 7500
crop: 160
learning_rate: 0.0025
warmup_steps: 50
decay_share: 0.9
average_steps: 300
checks: 0
data:
  frame_size: 256
  pool: 96
  refresh_every: 4
scenes:
  batch: 3
  dense_share: 0.33
  points: 112
  sprites: 7
  sprite_radius: [4, 60]
  max_shift: 32
  max_shrink: 1.5
  grain: 0
cycles:
  every: 16
long_cycles:
  batch: 0
