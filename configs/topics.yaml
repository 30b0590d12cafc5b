# yaml-language-server: $schema=recipe.schema.json
# Cut each topic of the web into five buckets by quality. Drop the lowest two, and favour the best.
seq_len: 4096
tokens: 300B
skip_small: true # A rare topic may have too little for one sample.

corpora:
  web: ${DATA}/web
attributes: ${SCORES} # Its side files have the columns `topic` and `score`.
group_by: [topic, {attribute: score, quantiles: 5}]

weights:
  "*/q3": 20%
  "*/q4": 30%
  "*/q5": 50%
max_epochs: 7
over_cap: redistribute # A bucket that reaches the cap gives its excess to the others.
