# yaml-language-server: $schema=recipe.schema.json
# The samples of Megatron-Core, bit for bit, with a blend for each split. The sample counts must be
# those that the trainer asks for: Megatron's order depends on them.
order: megatron
seq_len: 2048
seed: 1234
samples: 1024000 # --train-iters 1000 --global-batch-size 1024
valid_samples: 20480 # --eval-iters 10 --eval-interval 1000

blends:
  train:
    corpora:
      - {path: "${DATA}/web/2024/a", weight: 0.7}
      - {path: "${DATA}/code/a", weight: 0.3}
  valid: ${DATA}/held-out/wiki/a
