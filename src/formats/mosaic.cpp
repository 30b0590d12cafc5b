// MosaicML Streaming's MDS, JSON and XSV shards.
#include <map>
#include <nlohmann/json.hpp>

#include "base/errors.hpp"
#include "base/paths.hpp"
#include "base/text.hpp"
#include "formats/content_sample.hpp"
#include "formats/detail/bytes.hpp"
#include "formats/detail/codecs.hpp"
#include "formats/detail/columns.hpp"
#include "formats/detail/documents.hpp"
#include "formats/detail/extents.hpp"
#include "formats/mosaic_index.hpp"

namespace corpuscat {
namespace {

using Json = nlohmann::json;

Column::Kind kind_of(const std::string& encoding) {
  const auto parts = split_at(encoding, ':');
  if (parts[0] == "ndarray" && (parts.size() == 1 || integer_type_named(parts[1])))
    return Column::Kind::kTokens;
  if (encoding == "bytes") return Column::Kind::kBytes;
  if (integer_type_named(encoding) ||
      is_one_of(encoding, {"int", "str_int", "float", "float32", "float64"}))
    return Column::Kind::kNumber;
  return encoding == "str" ? Column::Kind::kText : Column::Kind::kOther;
}

class MosaicProbe {
 public:
  MosaicProbe(const File& file, std::string_view entry, const ProbeContext& context)
      : file_(file),
        entry_(Json::parse(entry)),
        context_(context),
        extents_(file, context.store),
        size_(entry_.at("raw_data").at("bytes")) {}

  Probed run() {
    const std::string format = entry_.at("format");
    if (name_of(file_.path()) != entry_.at("raw_data").at("basename").get<std::string>())
      facts_.compression = compression();
    if (facts_.compression == Compression::kNone) check_size(file_.status().size);
    choose(format);
    if (format == "mds") {
      read_mds();
    } else if (format == "json" || format == "csv" || format == "tsv" || format == "xsv") {
      read_lines(format == "json");
    } else {
      throw DataError(file_.path(), "", cat("its index gives the unknown format '", format, "'"));
    }
    return extents_.finish(facts_, column_, size_);
  }

 private:
  Compression compression() const {
    static const std::map<std::string, Compression> kCodecs = {{"gz", Compression::kGzip},
                                                               {"zstd", Compression::kZstd},
                                                               {"br", Compression::kBrotli},
                                                               {"bz2", Compression::kBzip2},
                                                               {"snappy", Compression::kSnappy}};
    const std::string name = entry_.at("compression");
    const auto found = kCodecs.find(name.substr(0, name.find(':')));
    if (found == kCodecs.end())
      throw DataError(file_.path(), "",
                      cat("its index gives the unknown compression '", name, "'"));
    return found->second;
  }

  void check_size(u64 size) const {
    if (size == size_) return;
    throw DataError(file_.path(), cat("byte ", size),
                    cat("the shard ends here, but its index promises ", counted(size_, "byte")));
  }

  void choose(const std::string& format) {
    std::vector<Column> columns;
    if (format == "json") {
      for (const auto& [name, type] : entry_.at("columns").items())
        columns.push_back({name, kind_of(type)});
    } else {
      for (const auto& name : entry_.at("column_names"))
        columns.push_back({name, kind_of(entry_.at("column_encodings").at(columns.size()))});
    }
    choice_ = choose_column(file_.path(), columns, context_.options);
    column_ = columns[choice_.number].name;
    if (format != "mds" && choice_.is_tokens)
      throw DataError(file_.path(), "", cat("the column '", column_, "' holds tokens as text"));
    facts_.label_column = choice_.label_column;
    facts_.token_type = columns[choice_.number].kind == Column::Kind::kText || format != "mds"
                            ? TokenType::kText
                            : TokenType::kBytes;
  }

  /// Returns where each sample starts, and then where the last ends. The writer lets offsets wrap
  /// at 4 GiB.
  std::vector<u64> read_offsets(Bytes& bytes) const {
    const u64 count = bytes.number_at<u32>(0);
    if (count != entry_.at("samples"))
      bytes.fail(0, cat("the shard holds ", counted(count, "sample"), ", but its index promises ",
                        entry_["samples"].dump()));
    extents_.expect(count);
    std::vector<u64> offsets = {bytes.number_at<u32>(4)};
    for (u64 i = 1; i <= count; ++i) {
      offsets.push_back(offsets.back() +
                        static_cast<u32>(bytes.number_at<u32>(4 + 4 * i) - offsets.back()));
      if (offsets.back() > size_)
        bytes.fail(4 + 4 * i, cat("sample ", i - 1, " ends outside the shard"));
    }
    if (offsets.back() != size_)
      bytes.fail(4 + 4 * count, "the last sample does not end where the shard does");
    return offsets;
  }

  void read_lines(bool is_json) {
    facts_.format = is_json ? Format::kMosaicJson : Format::kMosaicXsv;
    const auto path_of = [&](const char* key) {
      return join(parent_of(file_.path()), entry_.at(key).at("basename").get<std::string>());
    };
    const bool is_plain =
        entry_.value("zip_meta", Json()).is_null() || status_of(path_of("raw_meta")).error == 0;
    const File meta = File::open(path_of(is_plain ? "raw_meta" : "zip_meta"));
    Bytes bytes = is_plain ? Bytes(meta)
                           : Bytes(meta.path(), unpack_whole(meta, compression(),
                                                             entry_.at("raw_meta").at("bytes")));
    const std::vector<u64> offsets = read_offsets(bytes);
    for (u64 i = 1; i < offsets.size(); ++i)
      extents_.add(offsets[i - 1], offsets[i] - offsets[i - 1]);
    if (facts_.compression != Compression::kNone &&
        file_.status().size != entry_.at("zip_data").at("bytes")) {
      throw DataError(file_.path(), cat("byte ", file_.status().size),
                      "the shard has another size than its index promises");
    }
  }

  /// Returns where the chosen column's bytes lie in a sample.
  Range value_in(Bytes& bytes, Range sample, const std::vector<std::optional<u32>>& sizes) const {
    u64 next_size = sample.begin;
    Range value{0,
                sample.begin + 4 * std::ranges::count_if(sizes, [](auto size) { return !size; })};
    for (u64 c = 0; c <= choice_.number; ++c) {
      value = {value.end, value.end + (sizes.at(c) ? *sizes[c]
                                                   : bytes.number_at<u32>(
                                                         std::exchange(next_size, next_size + 4)))};
    }
    if (value.end > sample.end)
      bytes.fail(sample.begin, cat("a column of sample ", extents_.size(), " runs past its end"));
    return value;
  }

  void read_mds() {
    facts_.format = Format::kMds;
    Bytes bytes = facts_.compression == Compression::kNone
                      ? Bytes(file_)
                      : Bytes(file_.path(), unpack_whole(file_, facts_.compression, size_));
    check_size(bytes.size());
    const std::vector<u64> offsets = read_offsets(bytes);
    std::vector<std::optional<u32>> sizes;
    for (const auto& size : entry_.at("column_sizes"))
      sizes.push_back(size.is_null() ? std::nullopt : std::optional<u32>(size));
    const std::string encoding = entry_["column_encodings"][choice_.number];
    const auto parts = split_at(encoding, ':');
    const bool has_shape = choice_.is_tokens && parts[0] == "ndarray" && parts.size() < 3;
    const bool has_type = has_shape && parts.size() == 1;
    if (choice_.is_tokens) {
      const auto type =
          parts.size() > 1 ? integer_type_named(parts[1]) : context_.options.token_type;
      if (encoding == "bytes" && (!type || context_.options.is_type_inferred)) {
        throw DataError(
            file_.path(), "",
            cat("the column '", column_,
                "' is bare bytes, and does not record its token type; give --token-type"));
      }
      facts_.token_type = type && !has_type ? *type : TokenType::kU8;
    }

    std::vector<TokenType> types;
    IdCheck ids(context_.options);  // The content sample of a compressed file has no tokens.
    for (u64 i = 1; i < offsets.size(); ++i) {
      Range value = value_in(bytes, {offsets[i - 1], offsets[i]}, sizes);
      if (has_type) {
        const u8 code = bytes.number_at<u8>(value.begin++);
        if (!std::has_single_bit(code & ~1U) || code < 8 || code > 65)
          bytes.fail(value.begin - 1, cat("sample ", i - 1, " does not hold integers"));
        types.push_back(facts_.token_type = integer_type(code / 8, code % 2 == 1));
      }
      if (has_shape) {
        const u8 rank = bytes.number_at<u8>(value.begin);
        value.begin += 1 + (u64{rank} / 4 << rank % 4);
      }
      const u64 width = width_of(facts_.token_type);
      if (value.begin > value.end || value.size() % width != 0)
        bytes.fail(offsets[i - 1],
                   cat("sample ", i - 1, " is not whole tokens of ", width, " bytes"));
      extents_.add(value.begin, value.size() / width);
      if (facts_.compression != Compression::kNone && ids.awaits_tokens())
        ids.add(bytes.at(value.begin, value.size()), facts_.token_type);
    }
    ids.report(facts_);
    if (std::ranges::adjacent_find(types, std::not_equal_to()) == types.end()) return;
    facts_.token_type = TokenType::kPerDocument;
    extents_.set_types(types);
  }

  const File& file_;
  const Json entry_;
  const ProbeContext& context_;
  Extents extents_;
  u64 size_;
  ShardFacts facts_;
  ColumnChoice choice_;
  std::string column_;
};

Probed probe_mosaic(const ShardFiles& files, const ProbeContext& context) {
  const File& file = files.data;
  try {
    return MosaicProbe(file, files.entry, context).run();
  } catch (const Json::exception& error) {
    const std::string_view what = error.what();
    throw DataError(file.path(), "",
                    cat("its entry in index.json is damaged: ", what.substr(what.find("] ") + 2)));
  } catch (const std::out_of_range&) {
    throw DataError(file.path(), "", "its entry in index.json has fewer sizes than columns");
  }
}

/// A document of a JSON or XSV shard is a line.
Probed read_mosaic(const ShardFiles& files, const ProbeContext& context,
                   const DocumentVisitor& visit) {
  Probed probed = probe_mosaic(files, context);
  const bool has_lines = probed.facts.format != Format::kMds;
  visit_extents(files.data, probed, context, [&](std::string_view content, TokenType type) {
    visit(has_lines ? first_line_of(content) : content, type);
  });
  return probed;
}

bool list_mosaic_shards(const File& index, const FolderIndex::Visitor& visit) {
  return read_mosaic_index(
      index, [&](const MosaicShard& shard) { visit(shard.path(), shard.without_folders()); });
}

std::string compressed_mosaic_path(const std::string& path, std::string_view entry) {
  const auto shard = Json::parse(entry, nullptr, false);
  const auto zip = shard.is_object() ? shard.value("zip_data", Json()) : Json();
  const std::string name = zip.is_object() ? zip.value("basename", "") : "";
  return name.empty() || name.find('/') != std::string::npos ? path : join(parent_of(path), name);
}

/// A compressed shard is unpacked with all its columns. The probe has checked its entry.
std::vector<DecodedUnit> unpacked_mosaic(const ShardFiles& files, std::string_view /*column*/) {
  const auto shard = Json::parse(files.entry);
  return {{shard.at("samples").get<u64>(), shard.at("raw_data").at("bytes").get<u64>()}};
}

constexpr FolderIndex kMosaicIndex = {"index.json", list_mosaic_shards, compressed_mosaic_path};

bool is_mosaic_data(std::string_view name) {
  if (!name.starts_with("shard.")) return name.ends_with(".mds");
  name.remove_prefix(least(name.size(), name.find_first_not_of("0123456789", 6)));
  name = name.substr(0, name.find('.', 1));
  return name == ".mds" || name == ".json" || name == ".csv" || name == ".tsv" || name == ".xsv";
}

Role mosaic_role(std::string_view name) {
  if (name == kMosaicIndex.name) return Role::kFolderIndex;
  return is_mosaic_data(name) ? Role::kListedData : Role::kStray;
}

}  // namespace

extern const FormatDescriptor kMosaicFormat = {
    .role_of = mosaic_role,
    .probe = probe_mosaic,
    .read = read_mosaic,
    .folder_index = &kMosaicIndex,
    .decoded_units = unpacked_mosaic,
};

}  // namespace corpuscat
