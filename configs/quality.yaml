# yaml-language-server: $schema=recipe.schema.json
# Keep the web documents above a quality threshold, and read the best ones more often.
seq_len: 4096
tokens: 300B
split: 95,5

corpora:
  web:
    path: ${DATA}/web
    weight: 80%
    attributes: ${SCORES} # Its side files have the columns `score` and `language`.
    where: score >= 2.5 and language in ["en", "de"]
    repeat: # The first rule that matches counts. Other documents are read once.
      - {where: score >= 4.5, times: 4}
      - {where: score >= 3.5, times: 1.5}
  code: {path: "${DATA}/code", weight: 20%}
