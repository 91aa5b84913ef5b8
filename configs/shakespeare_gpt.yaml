# Trains a small GPT to write Shakespeare, letter by letter.
# Afterwards:
#     trainer generate runs/shakespeare_gpt-1 --prompt ROMEO:
data: {type: text, source: shakespeare, tokens: char, context: 64}
vars: {width: 128, inner: 512, heads: 4, depth: 4}
blocks:
  transformer:
    layers:
      - residual: [layer_norm, attention: {heads: $heads, causal: true}]
      - residual: [layer_norm, dense: $inner, gelu, dense: $width]
model:
  - embedding: {size: $width, init: 0.1}
  - position_embedding: {init: 0.1}
  - transformer: {repeat: $depth}
  - layer_norm
  - dense: $classes
optimizer: {type: adamw, lr: 2e-3, betas: [0.9, 0.99], weight_decay: 0.1, decay: weights, clip_norm: 1}
schedule: {type: cosine, warmup: 100 steps, min_lr: 1e-4}
batch_size: 12
steps: 2000
validate_every: 500 steps
