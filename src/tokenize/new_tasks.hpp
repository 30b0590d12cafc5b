#pragma once

#include "cluster/job.hpp"
#include "tokenize/settings.hpp"
#include "tokenize/task.hpp"

namespace corpuscat {

/// Collective. Returns tasks for all that the `kept` ones do not cover. Small inputs of a folder
/// are joined, and large ones are cut. After a kill this gives just the tasks, and the numbers,
/// that the first run had planned. `run` is as in `TokenizeTask`. Throws DataError.
std::vector<TokenizeTask> new_tasks(const Job& job, const TokenizeSettings& settings, u64 run,
                                    const std::vector<InputFile>& inputs,
                                    const std::vector<TokenizeTask>& kept);

}  // namespace corpuscat
