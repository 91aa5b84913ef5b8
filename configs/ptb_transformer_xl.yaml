# Trains a Transformer-XL on the words of a corpus.
# It follows Dai and others, at a size that suits a CPU. Any corpus will do, such as the Penn Treebank:
#     trainer run ptb_transformer_xl data.path=ptb.train.txt data.val=ptb.valid.txt
# It can be scored with a longer memory than it was trained with:
#     trainer eval runs/ptb_transformer_xl-1 vars.memory=128
data: {type: text, context: 32, stateful: true}
vars: {width: 128, inner: 512, heads: 4, depth: 4, memory: 64, dropout: 0.2, word_dropout: 0.1}
blocks:
  transformer_xl:
    layers:
      # The paper has each norm after its sum. Before it, training depends less on the warmup.
      - residual:
          - layer_norm
          - attention: {heads: $heads, causal: true, memory: $memory, position: relative}
          - dropout: $dropout
      - residual: [layer_norm, dense: $inner, relu, dense: $width, dropout: $dropout]
model:
  - embedding: {size: $width, dropout: $word_dropout, init: 0.1, name: words}
  - scale: 4
  - dropout: $dropout
  - transformer_xl: {repeat: $depth}
  - layer_norm
  - dropout: $dropout
  - dense: {units: $classes, tie: words, name: decoder}
optimizer: {type: adamw, lr: 3e-3, betas: [0.9, 0.99], weight_decay: 0.1, decay: weights, clip_norm: 0.25}
schedule: {type: cosine, warmup: 5%}
monitor: val_perplexity
batch_size: 20
epochs: 20
