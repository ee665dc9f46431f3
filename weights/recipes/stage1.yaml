# The shipped weights, first stage: from scratch, at a steady learning rate.
steps: 8000
learning_rate: 0.003
decay_share: 0
checks: 0
scenes:
  rough_flow: 0
cycles:
  every: 6
long_cycles:
  batch: 0
