# yaml-language-server: $schema=recipe.schema.json
# The least that a recipe needs. Each first-level folder of the tree is a corpus, corpora weigh by
# their tokens, and the run is every sample once.
data: ${DATA}
seq_len: 4096
