#pragma once

#include <string>
#include <string_view>

namespace corpuscat {

/// Names this process among all processes of all hosts, in hexadecimal digits and two hyphens.
const std::string& own_process_id();

enum class Liveness { kAlive, kDead, kUnknown };

/// Returns whether the process whose id begins `text` is alive. That can be known only for a
/// process of this host and container.
Liveness liveness_of(std::string_view text);

}  // namespace corpuscat
