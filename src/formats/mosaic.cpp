// MosaicML Streaming's MDS, JSON and XSV shards.
#include <nlohmann/json.hpp>

#include "base/errors.hpp"
#include "base/paths.hpp"
#include "base/text.hpp"
#include "formats/attributes/tables.hpp"
#include "formats/content_sample.hpp"
#include "formats/detail/bytes.hpp"
#include "formats/detail/codecs.hpp"
#include "formats/detail/columns.hpp"
#include "formats/detail/documents.hpp"
#include "formats/detail/extents.hpp"
#include "formats/mosaic_entry.hpp"
#include "formats/mosaic_index.hpp"
#include "formats/records/readers.hpp"

namespace corpuscat {
namespace {

using Json = nlohmann::json;

class MosaicProbe {
 public:
  MosaicProbe(const File& file, std::string_view entry, const ProbeContext& context)
      : file_(file), entry_(file, entry), context_(context), extents_(file, context.store) {}

  Probed run() {
    facts_.format = entry_.format;
    facts_.compression = entry_.compression;
    if (facts_.compression == Compression::kNone) entry_.check_size(file_.status().size);
    choice_ = choose_column(file_.path(), entry_.columns, context_.options);
    entry_.check_choice(choice_);
    const Column& column = entry_.columns[choice_.number];
    facts_.label_column = choice_.label_column;
    facts_.token_type = column.kind == Column::Kind::kText || entry_.format != Format::kMds
                            ? TokenType::kText
                            : TokenType::kBytes;
    entry_.format == Format::kMds ? read_mds() : read_lines();
    return extents_.finish(facts_, column.name, entry_.size);
  }

 private:
  std::vector<u64> read_offsets(Bytes& bytes) const {
    extents_.expect(entry_.read_count(bytes));
    return entry_.read_offsets(bytes);
  }

  void read_lines() {
    Bytes meta = entry_.open_meta();
    const std::vector<u64> offsets = read_offsets(meta);
    for (u64 i = 1; i < offsets.size(); ++i)
      extents_.add(offsets[i - 1], offsets[i] - offsets[i - 1]);
    if (facts_.compression != Compression::kNone && file_.status().size != entry_.packed_size()) {
      throw DataError(file_.path(), cat("byte ", file_.status().size),
                      "the shard has another size than its index promises");
    }
  }

  /// Returns where the chosen column's bytes lie in a sample.
  Range value_in(Bytes& bytes, Range sample) const {
    const std::string_view header =
        bytes.at(sample.begin, least(entry_.header_size, sample.size()));
    if (header.size() == entry_.header_size) {
      const Range value = entry_.value_in(header, choice_.number);
      if (value.end <= sample.size()) return {sample.begin + value.begin, sample.begin + value.end};
    }
    bytes.fail(sample.begin, cat("a column of sample ", extents_.size(), " runs past its end"));
  }

  void read_mds() {
    Bytes bytes = facts_.compression == Compression::kNone
                      ? Bytes(file_)
                      : Bytes(file_.path(), unpack_whole(file_, facts_.compression, entry_.size));
    entry_.check_size(bytes.size());
    const std::vector<u64> offsets = read_offsets(bytes);
    std::optional<MdsArray> array;
    if (choice_.is_tokens) {
      array = entry_.token_array(choice_.number, context_.options);
      facts_.token_type = array->type.value_or(TokenType::kU8);
    }

    std::vector<TokenType> types;
    IdCheck ids(context_.options);  // The content sample of a compressed file has no tokens.
    for (u64 i = 1; i < offsets.size(); ++i) {
      Range value = value_in(bytes, {offsets[i - 1], offsets[i]});
      if (array && !array->type) {
        const auto type = MdsArray::type_of_code(bytes.number_at<u8>(value.begin++));
        if (!type) bytes.fail(value.begin - 1, cat("sample ", i - 1, " does not hold integers"));
        types.push_back(facts_.token_type = *type);
      }
      if (array && array->has_shape)
        value.begin += MdsArray::shape_size(bytes.number_at<u8>(value.begin));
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
  MosaicEntry entry_;
  const ProbeContext& context_;
  Extents extents_;
  ShardFacts facts_;
  ColumnChoice choice_;
};

Probed probe_mosaic(const ShardFiles& files, const ProbeContext& context) {
  return MosaicProbe(files.data, files.entry, context).run();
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
    .read_records = read_mosaic_records,
    .open_attributes = open_mosaic_table,
};

}  // namespace corpuscat
