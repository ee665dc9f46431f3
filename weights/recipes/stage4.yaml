# The shipped weights, last stage: larger views, long real cycles, and a decaying learning rate.
seed: 3
steps: 4800
crop: 160
learning_rate: 0.0015
decay_share: 0.95
checks: 0
data:
  frame_size: 256
  pool: 64
  refresh_every: 3
scenes:
  batch: 3
  sprites: 6
  sprite_radius: [3.5, 60]
  max_shift: 32
  max_shrink: 2.5
long_cycles:
  hops: 11
  tolerance: 1.5
  memory: 100
