# Turns a language model of your own into a text classifier.
# This is ULMFiT (Howard and Ruder). The classifier keeps the language model's vocabulary.
#     trainer run ptb_awd_lstm data.path=corpus.txt --out lm
#     trainer run sst2_ulmfit weights.from=lm data.path=train.csv data.val=dev.csv
# The new layers learn alone for an epoch, and then the rest follows more slowly.
include: ptb_awd_lstm
data: {type: csv, text: sentence, target: sentiment}
weights: {skip: [decoder, head]}
freeze: {until: head, epochs: 1}
model:
  - awd_lstm: {lr_scale: 0.5}
  - concat: [[last], [global_max_pool], [global_avg_pool]]
  - dropout: 0.3
  - dense: {units: 50, name: head.hidden}
  - relu
  - dense: {units: $classes, name: head.out}
optimizer: {type: adamw, lr: 6e-3, betas: [0.9, 0.99], weight_decay: 0.05, decay: weights, clip_norm: 1}
schedule: {type: cosine, warmup: 10%}
monitor: val_accuracy
batch_size: 32
epochs: 6
