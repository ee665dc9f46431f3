# The shipped weights, third stage, on two ranks: the first that keeps every unit awake.
seed: 2
steps: 4500
crop: 160
learning_rate: 0.002
warmup_steps: 100
decay_share: 0.8
average_steps: 300
checks: 0
data:
  frame_size: 256
  pool: 64
  refresh_every: 4
scenes:
  batch: 3
  dense_share: 0.34
  points: 96
  sprites: 7
  sprite_radius: [4, 60]
  max_shift: 32
  max_shrink: 1.5
  grain: 0
cycles:
  every: 16
long_cycles:
  batch: 1
  walk_every: 32
