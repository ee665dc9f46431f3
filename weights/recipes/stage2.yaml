# The shipped weights, second stage: larger views, long real cycles, and a decaying learning rate.
seed: 1
steps: 8400
crop: 160
learning_rate: 0.0025
warmup_steps: 100
decay_share: 0.85
dormancy: 0
checks: 0
data:
  frame_size: 256
  pool: 64
  refresh_every: 3
scenes:
  batch: 3
  points: 64
  sprites: 6
  sprite_radius: [5, 60]
  max_shift: 32
  plain_sprites: 0
  max_roll: 0
  sprite_agility: 0
  max_shrink: 1.5
  grain: 0
cycles:
  every: 8
long_cycles:
  batch: 1
  walk_every: 12
