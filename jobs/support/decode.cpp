#include "support/decode.hpp"

#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <memory>

#include "base/environment.hpp"
#include "base/errors.hpp"
#include "base/text.hpp"
#include "catalog/describe.hpp"

namespace corpuscat {

nlohmann::ordered_json decode_samples(const nlohmann::ordered_json& request) {
  using Temporary = std::unique_ptr<FILE, int (*)(FILE*)>;
  const Temporary in(std::tmpfile(), std::fclose);
  const Temporary out(std::tmpfile(), std::fclose);
  if (!in || !out || std::fputs(json_line(request).c_str(), in.get()) < 0 ||
      std::fseek(in.get(), 0, SEEK_SET) != 0)
    throw DataError("--tokenizer", "",
                    cat("cannot write a temporary file: ", system_reason(errno)));
  const std::string named = environment_variable("CORPUSCAT_PYTHON");
  std::array<std::string, 3> words = {named.empty() ? "python3" : named, "-m", "corpuscat._text"};
  const std::array<char*, 4> command = {words[0].data(), words[1].data(), words[2].data(), nullptr};
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_adddup2(&actions, fileno(in.get()), STDIN_FILENO);
  posix_spawn_file_actions_adddup2(&actions, fileno(out.get()), STDOUT_FILENO);
  pid_t child = 0;
  int status = posix_spawnp(&child, command[0], &actions, nullptr, command.data(), environ);
  posix_spawn_file_actions_destroy(&actions);
  if (status == 0) waitpid(child, &status, 0);

  std::rewind(out.get());
  auto reply = nlohmann::ordered_json::parse(out.get(), nullptr, false);
  if (reply.is_array()) return reply;
  throw DataError("--tokenizer", "",
                  reply.is_string()
                      ? reply.get<std::string>()
                      : cat("printing text needs ", words[0], " with the package corpuscat[text]"));
}

}  // namespace corpuscat
