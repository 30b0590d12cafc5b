# yaml-language-server: $schema=recipe.schema.json
# A main run, then an annealing phase with other weights and longer sequences. Each corpus goes on
# where it stopped, and documents are packed whole.
packing: best-fit
global_batch: 4 # Each phase ends on a whole batch, so that none holds two sequence lengths.
max_epochs: 4 # A recipe that would repeat a corpus more often is refused.

corpora:
  web: ${DATA}/web
  code: ${DATA}/code
  books: {path: "${DATA}/books", max_epochs: 2}

phases:
  - name: main
    epochs: {web: 1, code: 2, books: 1} # These also set the budget.
    seq_len: 4096
  - name: anneal
    tokens: 100K
    weights: {code: 60%, books: 40%}
    seq_len: 8192
