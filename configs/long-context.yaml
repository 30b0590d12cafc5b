# yaml-language-server: $schema=recipe.schema.json
# End the run on long documents, which are packed whole. Each source keeps its share in both phases.
global_batch: 4
group_by: {attribute: tokens, edges: [1024], names: [short, long]}

corpora:
  web: {path: "${DATA}/web", weight: 60%}
  code: {path: "${DATA}/code", weight: 25%}
  books: {path: "${DATA}/books", weight: 15%}

phases:
  - {name: main, tokens: 4M, seq_len: 1024}
  - name: long
    tokens: 2M
    seq_len: 8192
    packing: best-fit
    weights: {"*/long": 70%, "*/short": 30%}
