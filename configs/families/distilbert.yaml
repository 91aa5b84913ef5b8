include: parts/family.yaml
prefix: distilbert
settings:
  dim: 768
  hidden_dim: 3072
  n_layers: 6
  n_heads: 12
  max_position_embeddings: 512
  activation: gelu
  dropout: 0.1
  attention_dropout: 0.1
  seq_classif_dropout: 0.2
  initializer_range: 0.02
blocks:
  embeddings:
    - embedding: {name: word_embeddings, size: $dim}
    - position_embedding: {name: position_embeddings, positions: $max_position_embeddings}
    - layer_norm: {name: LayerNorm, eps: 1e-12}
    - dropout: $dropout
  encoder:
    - residual: [attention: {name: attention, heads: $n_heads, dropout: $attention_dropout}]
    - layer_norm: {name: sa_layer_norm, eps: 1e-12}
    - residual:
        - dense: {name: ffn.lin1, units: $hidden_dim}
        - $activation
        - dense: {name: ffn.lin2, units: $dim}
        - dropout: $dropout
    - layer_norm: {name: output_layer_norm, eps: 1e-12}
tasks:
  text-classification:
    class: DistilBertForSequenceClassification
    head: classifier
    optional: [pre_classifier]
    model:
      - embeddings: {name: distilbert.embeddings}
      - encoder: {name: distilbert.transformer.layer.0, repeat: $n_layers}
      - first
      - dense: {name: pre_classifier, units: $dim, init: $initializer_range, lr_scale: $head_lr_scale}
      - relu
      - dropout: $seq_classif_dropout
      - dense: {name: classifier, units: $classes, init: $initializer_range, lr_scale: $head_lr_scale}
tensors:
  in_proj_weight: [q_lin.weight, k_lin.weight, v_lin.weight]
  in_proj_bias: [q_lin.bias, k_lin.bias, v_lin.bias]
  out_proj.weight: out_lin.weight
  out_proj.bias: out_lin.bias
unused: [position_ids]
