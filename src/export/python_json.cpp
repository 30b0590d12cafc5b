#include "export/python_json.hpp"

#include <nlohmann/json.hpp>

#include "base/text.hpp"

namespace corpuscat {
namespace {

using Json = nlohmann::ordered_json;

void append(std::string& out, const Json& value, u64 depth) {
  if (value.is_number_float()) return void(out += float_repr(value));
  if (!value.is_structured() || value.empty()) return void(out += value.dump(-1, ' ', true));
  out += value.is_object() ? '{' : '[';
  for (auto item = value.begin(); item != value.end(); ++item) {
    out += item == value.begin() ? "\n" : ",\n";
    out.append(4 * (depth + 1), ' ');
    if (value.is_object()) out += Json(item.key()).dump(-1, ' ', true) + ": ";
    append(out, *item, depth + 1);
  }
  out += '\n';
  out.append(4 * depth, ' ');
  out += value.is_object() ? '}' : ']';
}

}  // namespace

std::string python_json(const Json& value) {
  std::string out;
  append(out, value, 0);
  return out;
}

}  // namespace corpuscat
