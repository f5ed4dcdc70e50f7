description: ResNet-18, fine-tuned, with a vote per case (Carreras et al. 2025)
tile:
  mpp: 0.46
  size: 224
model:
  backbone: resnet18
  input: cohort
  features: last
  frozen: false
  pooling: vote
train:
  epochs: 5
  batch_size: 128
  learning_rate: 0.001
  optimizer: sgd
  momentum: 0.9
  weight_decay: 0.0001
  keep: last
  balance: false
  max_tiles_per_case: null
split:
  folds: 1
  test: 0.2
  validation: 0.1
decision:
  calibrate: false
