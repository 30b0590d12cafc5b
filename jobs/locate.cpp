#include "inspect/locate.hpp"

#include <iostream>

#include "base/machine.hpp"
#include "base/text.hpp"
#include "catalog/describe.hpp"
#include "commands.hpp"
#include "inspect/steps.hpp"
#include "recipe/settings.hpp"
#include "support/decode.hpp"
#include "support/flags.hpp"

namespace corpuscat {
namespace {

using Json = nlohmann::ordered_json;

constexpr Range kBatches{1, u64{1} << 24};

std::optional<Steps> steps_of(const Flags& flags) {
  const auto batch =
      flags.count(flags.has("global-batch") ? "global-batch" : "global-batch-size", kBatches);
  if (!batch && (flags.has("step") || flags.has("rampup-batch-size")))
    throw UsageError("steps need --global-batch");
  if (!batch) return std::nullopt;
  const Words& ramp = flags.all("rampup-batch-size");
  if (ramp.empty()) return Steps(*batch);
  if (ramp.size() != 3)
    throw UsageError("--rampup-batch-size takes a start, an increment and a number of samples");
  return flags.value("rampup-batch-size", [&](std::string_view /*last*/) {
    return Steps(*batch, parse_count(ramp[0], kBatches), parse_count(ramp[1], kBatches),
                 parse_count(ramp[2], {0, kMostSamples}));
  });
}

std::vector<u64> samples_named(const Flags& flags, const std::optional<Steps>& steps, u64 size) {
  const u64 number = *flags.count(flags.has("step") ? "step" : "sample", {0, kMostSamples});
  const Range wanted = flags.has("step") ? steps->samples_of(number) : Range{number, number + 1};
  if (wanted.begin >= size)
    throw DataError(
        flags.positional()[0], "",
        cat("there is no sample ", wanted.begin, ": the split has ", with_commas(size)));
  std::vector<u64> samples;
  for (u64 i = wanted.begin; i < least(wanted.end, size); ++i) samples.push_back(i);
  return samples;
}

std::string text_of(const Json& sample) {
  std::string text = cat("sample ", sample["sample"],
                         sample.contains("step") ? cat("  step ", sample["step"]) : "", "  corpus ",
                         printable(sample["corpus"].get<std::string>()), "\n");
  for (const Json& piece : sample["pieces"]) {
    text +=
        cat("  ", printable(piece["path"].get<std::string>()), "  document ", piece["document"],
            "  ", piece["unit"].get<std::string>(), " ", piece["start"], "-", piece["end"], "\n");
    if (!piece.contains("text")) continue;
    for (const std::string_view line : split_at(piece["text"].get_ref<const std::string&>(), '\n'))
      text += cat("    | ", printable(line), "\n");
  }
  return text;
}

}  // namespace

int run_locate(const Words& words) {
  Flags flags("locate", "OUT.h5 --sample N | --step S --global-batch B | --file PATH [OPTION...]",
              "Go from a sample or a step to corpus, file, document and tokens; or from a file or "
              "a document\nto the samples and steps that read it. All numbers count from 0.");
  flags.add("sample", "N", "A sample");
  flags.add("step", "S", "A step. Megatron's log calls it iteration S + 1");
  flags.add("file", "PATH", "A shard, by its path or the end of it");
  flags.add("document", "N", "Only this document of the shard");
  flags.add("global-batch", "B", "Samples in a step");
  flags.add("global-batch-size", "B", "The same");
  flags.add_list("rampup-batch-size", "START STEP SAMPLES", "As Megatron takes it");
  flags.add("split", "NAME", "The split (default: train)");
  flags.add(
      "tokenizer", "NAME",
      "Print the text: a tokenizer.json, a folder with one, or a name on the Hugging Face Hub");
  flags.add("root", "DIR", "Where the shards are now, for the text. Once for each root");
  flags.add("json", nullptr, "Print JSON");
  if (!flags.parse(words)) return 0;
  if (flags.has("sample") + flags.has("step") + flags.has("file") != 1)
    throw UsageError("give one of --sample, --step and --file");
  if (flags.has("document") && !flags.has("file")) throw UsageError("--document needs --file");
  const auto steps = steps_of(flags);
  const auto document = flags.count("document", {0, UINT64_MAX});
  const CatalogFile catalog(flags.only_positional("catalog"));
  const Locator locator(catalog, flags.text("split", "train"));
  const FileTable& files = locator.files();
  const std::set<u64> rows =
      flags.has("file") ? locator.rows_named(flags.required("file")) : std::set<u64>();
  const std::vector<u64> samples = rows.empty()
                                       ? samples_named(flags, steps, locator.size())
                                       : locator.samples_with(rows, document, default_threads(1));
  const Json texts = !flags.has("tokenizer")
                         ? Json()
                         : decode_samples({{"catalog", catalog.path()},
                                           {"root", flags.all("root")},
                                           {"split", flags.text("split", "train")},
                                           {"tokenizer", flags.required("tokenizer")},
                                           {"samples", samples}});

  const bool as_json = flags.is_on("json");
  for (u64 i = 0; i < samples.size(); ++i) {
    Json sample = {{"sample", samples[i]}};
    if (steps) sample["step"] = steps->step_of(samples[i]);
    sample.update({{"corpus", locator.corpus_of(samples[i])}, {"pieces", Json::array()}});
    const std::vector<Piece> pieces = locator.pieces_of(samples[i]);
    for (u64 p = 0; p < pieces.size(); ++p) {
      const Piece& piece = pieces[p];
      if (!rows.empty() &&
          (!rows.contains(piece.file) || piece.document != document.value_or(piece.document)))
        continue;
      Json& own =
          sample["pieces"].emplace_back(Json{{"path", files.path[piece.file]},
                                             {"root", files.roots[files.root[piece.file]]},
                                             {"document", piece.document},
                                             {"unit", is_tokens(piece.type) ? "tokens" : "bytes"},
                                             {"start", piece.tokens.begin},
                                             {"end", piece.tokens.end}});
      if (!texts.is_null()) own["text"] = texts.at(i).at(p);
    }
    std::cout << (as_json ? (i == 0 ? "[\n" : ",\n") + json_line(sample) : text_of(sample));
  }
  if (as_json) std::cout << (samples.empty() ? "[]\n" : "\n]\n");
  if (samples.empty() && !as_json) std::cerr << "corpuscat: no sample of this split reads it\n";
  return 0;
}

}  // namespace corpuscat
