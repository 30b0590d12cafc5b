#pragma once

#include "cluster/job.hpp"
#include "tokenize/settings.hpp"
#include "tokenize/task.hpp"

namespace corpuscat {

/// Collective. Draws up to `wanted` documents from the shards whose inputs are given, reads each
/// from its input again, encodes it with the `tokenizers` package, and compares that with the
/// shard. Returns how many it compared. Throws DataError for a difference.
u64 check_documents(const Job& job, const TokenizeSettings& settings,
                    const std::vector<InputFile>& inputs, const std::vector<TokenizeTask>& tasks,
                    u64 wanted);

}  // namespace corpuscat
