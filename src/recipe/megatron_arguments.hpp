#pragma once

#include "recipe/recipe.hpp"

// Megatron's own ways to name data and sample counts. As in Megatron, a relative prefix starts at
// the working directory, even in a file.
namespace corpuscat {

/// The words of `--data-path`: prefixes, or a weight before each prefix.
std::vector<CorpusRecipe> parse_data_path(const std::vector<std::string>& words,
                                          const Origin& origin);

/// `--data-args-path`: those words, in a file.
std::vector<CorpusRecipe> read_data_args(const std::string& path);

/// `--per-split-data-args-path`: a JSON object with those words for each split.
std::vector<Mixture> read_per_split_data_args(const std::string& path);

struct Schedule {
  u64 train_samples = 0;
  u64 global_batch_size = 1;
  u64 eval_iters = 100;
  u64 eval_interval = 1000;

  /// What Megatron asks of train, valid and test. Throws BadValue if that is past the limit.
  std::array<u64, 3> samples() const;
};

}  // namespace corpuscat
