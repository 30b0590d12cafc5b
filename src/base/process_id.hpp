#pragma once

#include <string>
#include <string_view>

namespace corpuscat {

/// Names this process among all processes of all hosts, in hexadecimal digits and two hyphens.
const std::string& own_process_id();

enum class Liveness { kAlive, kDead, kUnknown };

/// Of the process whose id begins `text`. Only one of this host and container can be known.
Liveness liveness_of(std::string_view text);

}  // namespace corpuscat
