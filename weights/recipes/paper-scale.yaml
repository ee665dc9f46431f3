# The paper's scale: pretrain on 20,000 videos with 8 GPUs, then fine-tune on the target footage
# with the default settings. Never run.
# torchrun --nproc-per-node 8 -m cyctrack train KINETICS --from-scratch --config paper-scale.yaml --out runs/pretrain
# cyctrack train TARGET_VIDEOS --weights runs/pretrain/weights.safetensors
steps: 200000
crop: 256
learning_rate: 0.002
warmup_steps: 1000
decay_share: 0.7
average_steps: 2000
checkpoint_seconds: 600
checks: 0
data:
  frame_size: 384
  clip_length: 48
  pool: 256
  refresh_every: 1
scenes:
  batch: 12
  points: 128
  sprites: 8
  sprite_radius: [5, 60]
  max_shift: 40
cycles:
  every: 1
  batch: 2
  hops: 3
long_cycles:
  batch: 4
  hops: 23
  points: 1024
  walk_every: 8
  memory: 128
