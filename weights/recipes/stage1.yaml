# The shipped weights, first stage: from scratch, at a steady learning rate.
steps: 8000
learning_rate: 0.003
decay_share: 0
dormancy: 0
checks: 0
data:
  frame_size: 256
  pool: 64
  refresh_every: 3
scenes:
  points: 48
  sprite_radius: [5, 55]
  plain_sprites: 0
  max_roll: 0
  sprite_agility: 0
  max_shrink: 1.5
  grain: 0
cycles:
  every: 6
long_cycles:
  batch: 0
