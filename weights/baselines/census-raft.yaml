# The paper's self-supervised RAFT baseline: the dense head with census and smoothness alone.
# cyctrack train VIDEOS --from-scratch --config census-raft.yaml
steps: 2000
learning_rate: 0.0005
dormancy: 0
checks: 0
data:
  frame_size: 256
  pool: 64
  refresh_every: 3
scenes:
  batch: 0
cycles:
  every: 1
  batch: 4
  census: 1
  census_octaves: 3
  smoothness: 0.1
  pair: 0
  higher_order: 0
  visibility: 0
long_cycles:
  batch: 0
