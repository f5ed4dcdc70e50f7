# Every key, at its default. A recipe file needs only the keys that differ, and may start
# from another recipe with `extends: fl-resnet`. `auto` is settled by `lymph-tf check`.
description: Fits itself to the cohort; a linear classifier on frozen, colour-blind ConvNeXt features
seed: 0

tile:
  mpp: auto             # microns per pixel
  size: auto            # pixels a side
  max_enlargement: 1.5  # a coarser slide is refused
  min_tissue: 0.25      # share of the tile
  min_cover: 0.85       # an image at least this share of a tile's side is mirrored out to one
  colour: srgb          # srgb applies a file's ICC profile; device ignores it
  artifacts: true       # drop pen, folds, blur, bubbles and coverslip edges
  min_nuclei: 0         # drop tiles with fewer nuclei; 0 counts none
  stain: none           # none, macenko or reinhard; fitted per slide
  stain_target: []      # empty for the built-in target
  include: []           # annotation classes to tile; empty for all
  exclude: [Ignore*]    # annotation classes to cut out
  filter_model: null    # a tile classifier's bundle, used as a further filter
  filter_keep: []       # its classes to keep

model:
  backbone: convnext_short  # a name from `lymph-tf recipes`, a .keras file, a hub id or a folder
  weights: imagenet     # imagenet (the published ones), random, a checkpoint, or an earlier bundle
  input: auto           # pretrained, cohort (z-score by the training tiles), or the colour-blind
                        # grey or negative
  input_size: auto      # pixels that the backbone sees
  features: auto        # last, stages (each stage's mean) or spread (its deviation too)
  frozen: true          # false fine-tunes the backbone
  pooling: auto         # mean, vote, top (the most telling tenth) or attention; auto tries the first three,
                        # and is a vote for a fine-tuned backbone
  attention:
    branches: per_class # or shared
    projection: 512
    width: 256
    dropout: 0.1
    instance_loss: 0.0  # its share of the loss; CLAM uses 0.3

train:
  # From here to `patience`: for fine-tuning and attention. The linear classifier has no epochs.
  epochs: 20
  batch_size: 32        # a number, or a table by backbone with an entry `other`
  learning_rate: 0.0001 # likewise
  schedule: constant    # or cosine: a short warm-up, then a fall to zero at the last epoch
  optimizer: adamw      # sgd, adam or adamw
  momentum: 0.9
  weight_decay: 0.0     # an L2 penalty, or decoupled for adamw
  keep: best_loss       # last, best_accuracy or best_loss, on validation
  patience: null        # stop after this many epochs without a better one
  shrinkage: auto       # the linear classifier's regularisation; auto tries 0.03 to 20
  balance: true         # every class weighs the same, and every case within it
  max_tiles_per_case: auto  # in fitting; null for all
  sample: auto          # tiles read of each case: a number, all, or auto, which grows while it helps
  views: 0              # augmented copies embedded ahead, for a frozen backbone
  augment:
    flips: false        # mirror images and quarter turns
    rotation: 0         # degrees either way
    scale: 0            # share either way
    stain: 0            # share of haematoxylin and of eosin, either way
    colour: 0           # share of contrast in red, green and blue, each either way
    blur: 0             # largest Gaussian sigma, in pixels

split:
  folds: auto           # the number of test sets; 1 is a single hold-out
  method: kfold         # kfold tests every case once; holdout draws each test set afresh
  test: 0.2             # share of cases in a hold-out
  validation: auto      # share of cases; auto is 0.15, or inner folds for the linear classifier
  by: auto              # site keeps each site on one side; auto does where it can; or case
  leaks: false          # true marks every score: the sheet's cases are not separate patients

decision:
  merge: {}             # reported class: [trained classes]
  calibrate: true       # fit the probabilities to held-out cases
  patch_threshold: 0    # tiles below this probability do not vote
  case_threshold: auto  # probability, or share of a vote, that a call needs; auto keeps max_error
  max_error: 0.1        # the share of calls that may be wrong
  min_tiles: auto
  triage_class: null    # never call another class while this one is possible
  triage_sensitivity: 0.95
