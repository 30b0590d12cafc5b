#include "tokenize/inputs.hpp"

#include <filesystem>

#include "base/text.hpp"
#include "base/utf8.hpp"
#include "formats/formats.hpp"

namespace corpuscat {
namespace {

std::string without_links(const std::string& path) {
  std::error_code error;
  const std::string real = std::filesystem::weakly_canonical(path, error);
  return error ? path : real;
}

std::string common_folder(const std::vector<std::string>& roots) {
  std::string_view common = roots[0];
  for (const std::string& root : roots) {
    if (top_of(root) != top_of(common)) {
      throw DataError(root, "",
                      cat("a tree mirrors one folder, and none holds both this and ", roots[0],
                          "; tokenise each into a tree of its own"));
    }
    while (!is_within(root, common)) common = parent_of(common);
  }
  return std::string(common);
}

}  // namespace

void refuse_overlap(const Recipe& recipe, const std::string& output) {
  const std::string real_output = without_links(output);
  for (const Source* source : recipe.sources()) {
    if (is_remote(source->path)) continue;
    const std::string real = without_links(source->path);
    if (is_within(real_output, real) || is_within(real, real_output)) {
      throw DataError(output, "",
                      cat("the output and the input ", source->path,
                          " lie one in the other; give -o a folder beside the input"));
    }
  }
}

std::string base_of_tree(const Inventory& inventory, const std::string& earlier,
                         const std::vector<TokenizeTask>& tasks) {
  std::string common = common_folder(inventory.roots);
  if (!is_utf8(common)) throw DataError(common, "", "the path is not UTF-8; rename it");
  if (!earlier.empty() && !tasks.empty() && is_within(common, earlier)) return earlier;
  if (tasks.empty()) return common;
  const std::vector<InputFile> inputs = inputs_below(inventory, common);
  for (const TokenizeTask& task : tasks) {
    for (const InputSlice& slice : task.slices) {
      const InputFile* now = find_input(inputs, slice.input.path);
      if (now != nullptr && now->input.bytes != 0 && now->input.has_content_of(slice.input))
        return common;
    }
  }
  throw DataError(common, "",
                  cat("the output mirrors ", earlier,
                      ", and this is neither in that folder nor a copy of it; give another -o"));
}

std::vector<InputFile> inputs_below(const Inventory& inventory, const std::string& base) {
  std::vector<InputFile> inputs;
  inputs.reserve(inventory.shards.size());
  std::vector<Fault> faults;
  for (const Shard& shard : inventory.shards) {
    RecordSource source{shard.full_path(), shard.facts().format,
                        std::string(shard.entry->detail())};
    if (source.entry.empty() && role_of(shard.entry->name()) == Role::kStray) source.format.reset();
    Input input{std::string(below(source.path, base)), shard.facts().bytes,
                shard.facts().fingerprint, shard.probe->stamp};
    if (!is_utf8(input.path))
      faults.push_back({source.path, "", "the path is not UTF-8; rename it, or --exclude it"});
    // A shard that an index lists, or that is named itself, may lie where no walk would look.
    if (cat("/", parent_of(input.path)).find("/.") != std::string::npos) {
      faults.push_back({source.path, "",
                        "its shards would lie in a hidden folder, which `build` does not enter; "
                        "tokenise that folder into a tree of its own"});
    }
    inputs.push_back({std::move(input), std::move(source)});
  }
  throw_if_any(std::move(faults));
  std::ranges::sort(inputs, [](const InputFile& a, const InputFile& b) {
    return goes_before(a.input.path, b.input.path);
  });
  return inputs;
}

}  // namespace corpuscat
