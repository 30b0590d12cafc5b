#include "tokenizer/python.hpp"

#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cerrno>
#include <csignal>
#include <system_error>

#include "base/environment.hpp"
#include "base/text.hpp"

namespace corpuscat {

std::string python_program() {
  const std::string named = environment_variable("CORPUSCAT_PYTHON");
  return named.empty() ? "python3" : named;
}

PythonProcess::PythonProcess(std::vector<std::string> arguments, int input, int output) {
  std::string program = python_program();
  std::vector<char*> command = {program.data()};
  for (std::string& argument : arguments) command.push_back(argument.data());
  command.push_back(nullptr);
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_adddup2(&actions, input, STDIN_FILENO);
  posix_spawn_file_actions_adddup2(&actions, output, STDOUT_FILENO);
  const int error = posix_spawnp(&child_, command[0], &actions, nullptr, command.data(), environ);
  posix_spawn_file_actions_destroy(&actions);
  if (error != 0) throw std::system_error(error, std::generic_category());
}

PythonProcess::~PythonProcess() {
  if (child_ != 0) kill(child_, SIGKILL);
  wait();
}

std::string PythonProcess::wait() {
  while (child_ != 0) {
    if (waitpid(child_, &status_, 0) >= 0 || errno != EINTR) child_ = 0;
  }
  return WIFSIGNALED(status_) ? cat("was killed by signal ", WTERMSIG(status_))
                              : cat("exited with status ", WEXITSTATUS(status_));
}

}  // namespace corpuscat
