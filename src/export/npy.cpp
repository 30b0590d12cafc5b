#include "export/npy.hpp"

#include "base/text.hpp"

namespace corpuscat {

std::string npy_header(bool is_signed, u64 width, u64 rows, u64 columns) {
  constexpr u64 kBytes = 128;
  std::string header("\x93NUMPY\x01\x00", 8);
  header += {static_cast<char>(kBytes - 10), '\0'};
  header +=
      cat("{'descr': '<", is_signed ? "i" : "u", width, "', 'fortran_order': False, 'shape': (",
          rows, ",", columns == 0 ? "" : cat(" ", columns), "), }");
  header.resize(kBytes - 1, ' ');
  return header + '\n';
}

}  // namespace corpuscat
