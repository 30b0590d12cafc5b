# yaml-language-server: $schema=recipe.schema.json
# A weighted mixture, with a loss for each of two held-out domains.
seq_len: 4096
tokens: 300B
seed: 1234
split: 98,2,0 # train, valid, test
tokenizer: {name: gpt2, vocab_size: 50257, eod_id: 50256}
exclude: [tmp] # at any depth, in every corpus

corpora:
  web:
    path: ${DATA}/web
    weight: 70%
    include: ["2024*"]
  code:
    path: ${DATA}/code
    weight: 20%
  books:
    path: ${DATA}/books
    weight: 10%

# Each is a split of its own: catalog["wiki"].
validation:
  wiki: ${DATA}/held-out/wiki
  math:
    path: ${DATA}/held-out/math
    samples: 256
