#pragma once

#include <string>
#include <string_view>

namespace corpuscat {

/// Returns the word by which a name marks data as held out, such as "test", or an empty string.
std::string held_out_word(std::string_view name);

}  // namespace corpuscat
