# The shipped weights, fourth stage, on two ranks: narrowed to about half the arithmetic.
seed: 3
steps: 6000
crop: 160
learning_rate: 0.0015
warmup_steps: 100
decay_share: 0.8
average_steps: 300
checks: 0
model:
  widths: [24, 40, 48, 64]
  point_width: 128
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
