# The shipped weights, second stage: larger views, long real cycles, and a decaying learning rate.
seed: 1
steps: 8400
crop: 160
learning_rate: 0.0025
warmup_steps: 100
decay_share: 0.85
checks: 0
scenes:
  batch: 3
  points: 64
  sprites: 6
  sprite_radius: [5, 60]
  max_shift: 32
cycles:
  every: 8
long_cycles:
  batch: 1
  walk_every: 12
