# BERT, and its smaller kin such as MiniLM.
include: parts/family.yaml
prefix: bert
settings:
  hidden_size: 768
  intermediate_size: 3072
  num_hidden_layers: 12
  num_attention_heads: 12
  max_position_embeddings: 512
  type_vocab_size: 2
  hidden_act: gelu
  layer_norm_eps: 1e-12
  hidden_dropout_prob: 0.1
  attention_probs_dropout_prob: 0.1
  classifier_dropout: $hidden_dropout_prob
  initializer_range: 0.02
requires: {position_embedding_type: absolute, is_decoder: false}
blocks:
  embeddings:
    - embedding: {name: word_embeddings, size: $hidden_size}
    - segment_embedding: {name: token_type_embeddings, segments: $type_vocab_size}
    - position_embedding: {name: position_embeddings, positions: $max_position_embeddings}
    - layer_norm: {name: LayerNorm, eps: $layer_norm_eps}
    - dropout: $hidden_dropout_prob
  encoder:
    - residual:
        - attention: {name: attention, heads: $num_attention_heads, dropout: $attention_probs_dropout_prob}
        - dropout: $hidden_dropout_prob
    - layer_norm: {name: attention.output.LayerNorm, eps: $layer_norm_eps}
    - residual:
        - dense: {name: intermediate.dense, units: $intermediate_size}
        - $hidden_act
        - dense: {name: output.dense, units: $hidden_size}
        - dropout: $hidden_dropout_prob
    - layer_norm: {name: output.LayerNorm, eps: $layer_norm_eps}
tasks:
  text-classification:
    class: BertForSequenceClassification
    head: classifier
    optional: [bert.pooler]
    model:
      - embeddings: {name: bert.embeddings}
      - encoder: {name: bert.encoder.layer.0, repeat: $num_hidden_layers}
      - first
      - dense: {name: bert.pooler.dense, units: $hidden_size, init: $initializer_range}
      - tanh
      - dropout: $classifier_dropout
      - dense: {name: classifier, units: $classes, init: $initializer_range, lr_scale: $head_lr_scale}
tensors:
  in_proj_weight: [self.query.weight, self.key.weight, self.value.weight]
  in_proj_bias: [self.query.bias, self.key.bias, self.value.bias]
  out_proj.weight: output.dense.weight
  out_proj.bias: output.dense.bias
  LayerNorm.weight: {formerly: LayerNorm.gamma}
  LayerNorm.bias: {formerly: LayerNorm.beta}
unused: [position_ids]
