# Trains an AWD-LSTM language model on the words of a corpus.
# It follows Merity, Keskar and Socher, at a size that suits a CPU. Any corpus will do, such as the Penn Treebank:
#     trainer run ptb_awd_lstm data.path=ptb.train.txt data.val=ptb.valid.txt
# The paper's size is vars.size=400 vars.units=1150. sst2_ulmfit starts from its checkpoint.
data: {type: text, context: 70, stateful: true}
vars: {size: 200, units: 400}
blocks:
  awd_lstm:
    layers:
      # From the paper's 0.1, so little passes three LSTMs that Adam can stall at the words' frequencies.
      - embedding: {size: $size, dropout: 0.1, init: 0.5, name: words}
      - dropout: {rate: 0.4, locked: true}
      - lstm: {units: $units, weight_dropout: 0.5, name: lstm1}
      - dropout: {rate: 0.25, locked: true}
      - lstm: {units: $units, weight_dropout: 0.5, name: lstm2}
      - dropout: {rate: 0.25, locked: true}
      - lstm: {units: $size, weight_dropout: 0.5, name: lstm3}
model:
  - awd_lstm
  - dropout: {rate: 0.4, locked: true}
  - dense: {units: $classes, tie: words, name: decoder}
optimizer: {type: adamw, lr: 8e-3, betas: [0.9, 0.99], weight_decay: 0.1, decay: weights, clip_norm: 0.25}
schedule: {type: cosine, warmup: 5%}
monitor: val_perplexity
batch_size: 20
epochs: 20
