#pragma once

#include <sys/types.h>

#include <string>
#include <vector>

namespace corpuscat {

/// Returns the interpreter that has the `tokenizers` package: CORPUSCAT_PYTHON, or else python3.
std::string python_program();

/// A Python child process. Destroying this kills the child, unless it was waited for.
class PythonProcess {
 public:
  /// The child has the descriptors `input` and `output` as its standard input and output. Throws
  /// std::system_error if it cannot be started.
  PythonProcess(std::vector<std::string> arguments, int input, int output);
  PythonProcess(const PythonProcess&) = delete;
  PythonProcess& operator=(const PythonProcess&) = delete;
  ~PythonProcess();

  /// Waits for the child to end, and says how it did, such as "exited with status 1".
  std::string wait();

 private:
  pid_t child_ = 0;  ///< This is zero after the wait.
  int status_ = 0;
};

}  // namespace corpuscat
