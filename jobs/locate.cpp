#include "inspect/locate.hpp"

#include <iostream>

#include "base/journal.hpp"
#include "base/machine.hpp"
#include "base/text.hpp"
#include "catalog/array_names.hpp"
#include "catalog/describe.hpp"
#include "commands.hpp"
#include "inspect/source_finder.hpp"
#include "inspect/steps.hpp"
#include "recipe/exclusion_list.hpp"
#include "recipe/settings.hpp"
#include "support/decode.hpp"
#include "support/flags.hpp"
#include "support/tokenizer_flags.hpp"

namespace corpuscat {
namespace {

using Json = nlohmann::ordered_json;

constexpr Range kBatches{1, u64{1} << 24};
constexpr u64 kMostNamed = 100'000'000;

std::optional<Steps> steps_of(const Flags& flags) {
  const auto batch = flags.count("global-batch", kBatches);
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

/// Steps are counted with one schedule from sample 0 on, which the catalog may contradict.
void warn_of_other_batches(const CatalogFile& catalog, const Steps& steps, u64 batch) {
  Journal journal(true);
  const Json recipe = Json::parse(catalog.array(arrays::kLocationRecipe).bytes(), nullptr, false);
  if (recipe.is_object() && recipe.value("global_batch", batch) != batch)
    journal.warn("batches",
                 cat("the recipe's global batch is ", recipe["global_batch"], ", not ", batch));
  for (const Json& ancestor : catalog.manifest().value("ancestors", Json::array())) {
    const u64 cut = ancestor.at("samples");
    if (steps.samples_of(steps.step_of(cut)).begin != cut)
      journal.warn(
          "batches",
          cat("the run was continued at sample ", cut,
              ", where no such step begins; if its batch changed there, name samples instead"));
  }
}

/// Returns every value of a flag that takes numbers and ranges.
std::vector<Range> ranges_of(const Flags& flags, const std::string& name, u64 limit) {
  std::vector<Range> ranges;
  flags.value(name, [&](std::string_view /*last*/) {
    for (const std::string& text : flags.all(name))
      std::ranges::copy(parse_ranges(text, limit), std::back_inserter(ranges));
    return true;
  });
  return ranges;
}

/// The samples come in the order in which they are named.
std::vector<u64> samples_named(const Flags& flags, const std::optional<Steps>& steps, u64 size) {
  const bool by_step = flags.has("step");
  std::vector<u64> samples;
  for (const Range range : ranges_of(flags, by_step ? "step" : "sample", kMostSamples)) {
    // The last step of a split may lack some of its samples.
    const Range last = by_step ? steps->samples_of(range.end - 1) : Range{range.end - 1, range.end};
    if (last.begin >= size)
      throw DataError(
          flags.positional()[0], "",
          cat("there is no sample ", last.begin, ": the split has ", with_commas(size)));
    const u64 first = by_step ? steps->samples_of(range.begin).begin : range.begin;
    if (samples.size() + least(last.end, size) - first > kMostNamed)
      throw UsageError(cat("that is past the limit of ", counted(kMostNamed, "sample")));
    for (u64 i = first; i < least(last.end, size); ++i) samples.push_back(i);
  }
  return samples;
}

/// Returns a list for --exclude-documents, with each document once.
std::string exclusion_list(const Locator& locator, const std::vector<u64>& samples,
                           const Locator::Query& query) {
  std::set<std::pair<std::string, u64>> documents;
  for (const u64 sample : samples) {
    for (const Piece& piece : locator.pieces_of(sample)) {
      if (query.has(piece))
        documents.emplace(locator.files().full_path(piece.file), piece.document);
    }
  }
  std::string text;
  for (const auto& [shard, document] : documents) text += exclusion_line(shard, document);
  return text;
}

std::string text_of(const Json& sample) {
  std::string text = cat("sample ", sample["sample"],
                         sample.contains("step") ? cat("  step ", sample["step"]) : "", "  corpus ",
                         printable(sample["corpus"].get<std::string>()), "\n");
  for (const Json& piece : sample["pieces"]) {
    text +=
        cat("  ", printable(piece["path"].get<std::string>()), "  document ", piece["document"],
            "  ", piece["unit"].get<std::string>(), " ", piece["start"], "-", piece["end"], "\n");
    if (piece.contains("source")) {
      text += cat("    from ", printable(piece["source"]["file"].get<std::string>()), "  row ",
                  piece["source"]["row"], "\n");
    }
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
  flags.add_repeatable("sample", "N", "A sample, or several, as in 7,10-19. Repeatable");
  flags.add_repeatable("step", "S", "A step, or several. Megatron's log calls it iteration S + 1");
  flags.add_repeatable("file", "PATH", "A shard, by its path or the end of it. Repeatable");
  flags.add_repeatable("document", "N", "Only this document of the shard, or these");
  flags.add("global-batch", "B", "Samples in a step");
  flags.add_alias("global-batch-size", "global-batch", "B");
  flags.add_list("rampup-batch-size", "START STEP SAMPLES", "As Megatron takes it");
  flags.add("split", "NAME", "The split (default: train)");
  flags.add(
      "tokenizer", "NAME",
      "Print the text: a tokenizer.json, a folder with one, or a name on the Hugging Face Hub");
  flags.add_repeatable("root", "DIR", "Where the shards are now. Once for each root");
  flags.add("exclusions", nullptr, "Print the documents alone, as a list for --exclude-documents");
  flags.add("json", nullptr, "Print JSON");
  if (!flags.parse(words)) return 0;
  if (flags.has("sample") + flags.has("step") + flags.has("file") != 1)
    throw UsageError("give one of --sample, --step and --file");
  if (flags.has("document") && flags.all("file").size() != 1)
    throw UsageError("--document needs --file, once");
  if (flags.is_on("exclusions") && (flags.is_on("json") || flags.has("tokenizer")))
    throw UsageError("--exclusions prints a plain list, with no --json or --tokenizer");
  const auto steps = steps_of(flags);
  const CatalogFile catalog(flags.only_positional("catalog"));
  const Locator locator(catalog, flags.text("split", "train"), flags.all("root"));
  if (steps && flags.text("split", "train") == "train")
    warn_of_other_batches(catalog, *steps, *flags.count("global-batch", kBatches));
  const FileTable& files = locator.files();
  Locator::Query query{{}, ranges_of(flags, "document", UINT64_MAX)};
  for (const std::string& name : flags.all("file")) query.rows.merge(locator.rows_named(name));
  const std::vector<u64> samples = query.rows.empty()
                                       ? samples_named(flags, steps, locator.size())
                                       : locator.samples_with(query, default_threads(1));
  if (flags.is_on("exclusions")) {
    std::cout << exclusion_list(locator, samples, query);
    return 0;
  }
  Journal journal(true);
  if (const Json& made = catalog.manifest().at("tokenizer");
      flags.has("tokenizer") && made.is_object())
    warn_of_other_tokenizer(flags.required("tokenizer"), made.value("sha256", ""), journal);
  const Json texts = !flags.has("tokenizer")
                         ? Json()
                         : decode_samples({{"catalog", catalog.path()},
                                           {"root", flags.all("root")},
                                           {"split", flags.text("split", "train")},
                                           {"tokenizer", flags.required("tokenizer")},
                                           {"samples", samples}});

  SourceFinder sources(files, journal);
  const bool as_json = flags.is_on("json");
  for (u64 i = 0; i < samples.size(); ++i) {
    Json sample = {{"sample", samples[i]}};
    if (steps) sample["step"] = steps->step_of(samples[i]);
    sample.update({{"corpus", locator.corpus_of(samples[i])}, {"pieces", Json::array()}});
    const std::vector<Piece> pieces = locator.pieces_of(samples[i]);
    for (u64 p = 0; p < pieces.size(); ++p) {
      const Piece& piece = pieces[p];
      if (!query.has(piece)) continue;
      Json& own =
          sample["pieces"].emplace_back(Json{{"path", files.path[piece.file]},
                                             {"root", files.root_of(piece.file)},
                                             {"document", piece.document},
                                             {"unit", is_tokens(piece.type) ? "tokens" : "bytes"},
                                             {"start", piece.tokens.begin},
                                             {"end", piece.tokens.end}});
      if (const auto source = sources.of(piece.file, piece.document))
        own["source"] = {{"file", source->file}, {"row", source->row}};
      if (!texts.is_null()) own["text"] = texts.at(i).at(p);
    }
    std::cout << (as_json ? (i == 0 ? "[\n" : ",\n") + json_line(sample) : text_of(sample));
  }
  if (as_json) std::cout << (samples.empty() ? "[]\n" : "\n]\n");
  if (samples.empty() && !as_json) std::cerr << "corpuscat: no sample of this split reads it\n";
  return 0;
}

}  // namespace corpuscat
