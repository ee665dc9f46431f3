# Half an hour on one 80 GB GPU. These batches have run on an H100 for 7 minutes, from trained
# weights. The whole recipe has never been run.
# cyctrack train VIDEOS --from-scratch --config gpu-half-hour.yaml
minutes: 30
crop: 224
learning_rate: 0.0025
warmup_steps: 200
decay_share: 0.7
checks: 0
cuda_graphs: true
data:
  frame_size: 256
  pool: 348
scenes:
  batch: 14
  ahead: 16
  dense_share: 0.25
  points: 192
  sprites: 10
  sprite_radius: [4, 60]
  max_shift: 32
cycles:
  every: 32
  batch: 8
long_cycles:
  batch: 6
  clips: 32
  side: 512
  hops: 20
  points: 320
  walk_every: 400
  memory: 256
