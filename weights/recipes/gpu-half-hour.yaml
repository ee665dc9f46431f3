# Half an hour on one GPU. Never run: the batch sizes are a first guess for an 80 GB card.
# cyctrack train VIDEOS --from-scratch --config gpu-half-hour.yaml
minutes: 30
crop: 256
learning_rate: 0.003
warmup_steps: 200
decay_share: 0.7
checks: 0
data:
  frame_size: 320
  pool: 512
  refresh_every: 1
scenes:
  batch: 48
  points: 128
  sprites: 8
  sprite_radius: [5, 60]
  max_shift: 40
cycles:
  every: 2
  batch: 8
  hops: 3
long_cycles:
  batch: 16
  points: 1024
  walk_every: 4
  memory: 256
