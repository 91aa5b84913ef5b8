include: parts/family.yaml
prefix: transformer
settings:
  n_embd: 768
  n_inner: {product: [$n_embd, 4]}
  n_layer: 12
  n_head: 12
  n_positions: 1024
  activation_function: gelu_new
  layer_norm_epsilon: 1e-5
  embd_pdrop: 0.1
  attn_pdrop: 0.1
  resid_pdrop: 0.1
  initializer_range: 0.02
  tie_word_embeddings:
    default: true
    choices:
      true: [dense: {name: lm_head, units: $classes, bias: false, tie: transformer.wte}]
      false: [dense: {name: lm_head, units: $classes, bias: false}]
requires: {scale_attn_weights: true, scale_attn_by_inverse_layer_idx: false, add_cross_attention: false}
longest_text: n_positions
blocks:
  decoder:
    - residual:
        - layer_norm: {name: ln_1, eps: $layer_norm_epsilon}
        - attention: {name: attn, heads: $n_head, causal: true, dropout: $attn_pdrop}
        - dropout: $resid_pdrop
    - residual:
        - layer_norm: {name: ln_2, eps: $layer_norm_epsilon}
        - dense: {name: mlp.c_fc, units: $n_inner}
        - $activation_function
        - dense: {name: mlp.c_proj, units: $n_embd}
        - dropout: $resid_pdrop
  body:
    - embedding: {name: wte, size: $n_embd}
    - position_embedding: {name: wpe, positions: $n_positions}
    - dropout: $embd_pdrop
    - decoder: {name: h.0, repeat: $n_layer}
    - layer_norm: {name: ln_f, eps: $layer_norm_epsilon}
tasks:
  text-generation:
    class: GPT2LMHeadModel
    model: [body: {name: transformer}, $tie_word_embeddings]
  text-classification:
    class: GPT2ForSequenceClassification
    head: score
    model:
      - body: {name: transformer}
      - last
      - dense: {name: score, units: $classes, bias: false, init: $initializer_range, lr_scale: $head_lr_scale}
tensors:
  in_proj_weight: {from: c_attn.weight, transpose: true}
  in_proj_bias: c_attn.bias
  out_proj.weight: {from: c_proj.weight, transpose: true}
  out_proj.bias: c_proj.bias
  c_fc.weight: {transpose: true}
  c_proj.weight: {transpose: true}
unused: [attn.bias, attn.masked_bias] # the causal mask
