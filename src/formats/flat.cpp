// Arrays of tokens: NumPy's `.npy`, OLMo's `.npy` without a header, and datatrove's `.ds`.
#include <algorithm>
#include <bit>
#include <charconv>

#include "base/errors.hpp"
#include "base/parallel.hpp"
#include "base/text.hpp"
#include "formats/detail/bytes.hpp"
#include "formats/detail/codecs.hpp"
#include "formats/detail/extents.hpp"
#include "formats/formats.hpp"

namespace corpuscat {
namespace {

/// Takes a number off the front of `text`.
std::optional<u64> take_number(std::string_view& text) {
  u64 value = 0;
  const auto [end, status] = std::from_chars(text.data(), text.data() + text.size(), value);
  text.remove_prefix(end - text.data());
  return status == std::errc() ? std::optional(value) : std::nullopt;
}

class FlatProbe {
 public:
  FlatProbe(const File& file, const ProbeContext& context)
      : file_(file), context_(context), bytes_(file), data_{0, bytes_.size()} {}

  Probed run() {
    const bool is_numpy = file_.path().ends_with(".npy");
    if (is_numpy && bytes_.at(0, least(6, bytes_.size())) == "\x93NUMPY") read_numpy_header();
    const std::string side = side_file_of(file_.path());
    const bool can_search = context_.options.eod_id && (type_ || context_.options.token_type);
    if (!is_numpy && status_of(side).error == 0) {
      read_ends(File::open(side));
    } else if (is_numpy && !can_search && status_of(side).error == 0) {
      read_table(File::open(side));
    } else if (!data_.empty()) {
      search();
    }
    const TokenType type = type_.value_or(TokenType::kU8);
    Extents extents(file_);
    for (const Range document : documents_)
      extents.add(data_.begin + document.begin * width_of(type), document.size());
    const bool has_loose_end = last_end() * width_of(type) < data_.size();
    return extents.finish(
        {.format = Format::kFlat, .token_type = type, .has_loose_end = has_loose_end},
        context_.store);
  }

 private:
  u64 last_end() const { return documents_.empty() ? 0 : documents_.back().end; }

  void read_numpy_header() {
    const bool is_version_1 = bytes_.number_at<u8>(6) == 1;
    const u64 start = is_version_1 ? 10 : 12;
    const u64 size = is_version_1 ? bytes_.number_at<u16>(8) : bytes_.number_at<u32>(8);
    std::string header(bytes_.at(start, least(size, 1 << 16)));
    std::erase_if(header, [](char c) { return c == ' ' || c == '\'' || c == '"'; });
    const auto value_of = [&](const std::string& key) {
      const size_t at = header.find(key + ":");
      if (at == std::string::npos) bytes_.fail(start, cat("the NumPy header lacks '", key, "'"));
      return std::string_view(header).substr(at + key.size() + 1);
    };
    const std::string_view code =
        value_of("descr").substr(0, value_of("descr").find_first_of(",}"));
    if (code.size() != 3 || (code[0] != '<' && code[0] != '|') ||
        (code[1] != 'u' && code[1] != 'i') ||
        std::string_view("1248").find(code[2]) == std::string_view::npos) {
      bytes_.fail(start, cat("the type '", code.substr(0, 20), "' is not a little-endian integer"));
    }
    type_ = integer_type(code[2] - '0', code[1] == 'i');
    if (value_of("fortran_order").starts_with("True"))
      bytes_.fail(start, "the array is in Fortran order");
    u64 claimed = width_of(*type_);
    for (std::string_view shape = value_of("shape");
         shape.starts_with('(') || shape.starts_with(',');) {
      shape.remove_prefix(1);
      if (__builtin_mul_overflow(claimed, take_number(shape).value_or(1), &claimed))
        claimed = UINT64_MAX;
    }
    if (start + size > bytes_.size() || claimed > bytes_.size() - start - size) {
      bytes_.fail(bytes_.size(),
                  "truncated: the NumPy header promises more tokens than the file holds");
    }
    data_ = {start + size, start + size + claimed};
  }

  void read_ends(const File& index) {
    Bytes ends(index);
    for (u64 at = 0; at < ends.size(); at += 8) {
      const Range document{last_end(), ends.number_at<u64>(at)};
      if (document.end < document.begin) ends.fail(at, "a document ends before the one before it");
      documents_.push_back(document);
    }
    settle_type(index.path());
  }

  void read_table(const File& table) {
    const std::string text = unpack_whole(table, Compression::kGzip, u64{1} << 32);
    u64 number = 0;
    for (std::string_view line : split_at(text, '\n')) {
      ++number;
      if (trim(line).empty()) continue;
      const auto start = take_number(line);
      const bool has_comma = line.starts_with(',');
      if (has_comma) line.remove_prefix(1);
      const auto end = take_number(line);
      if (!start || !has_comma || !end || *start < last_end() || *end < *start) {
        throw DataError(table.path(), cat("line ", number),
                        "expected `start,end` in tokens, after those of the line before");
      }
      documents_.push_back({*start, *end});
    }
    settle_type(table.path());
  }

  /// A side file covers all tokens, so it gives their width.
  void settle_type(const std::string& side_path) {
    const u64 tokens = last_end();
    const u64 width = tokens == 0 ? 0 : data_.size() / tokens;
    const bool is_exact =
        std::has_single_bit(width) && width <= 8 && width * tokens == data_.size();
    if (!type_ && is_exact) {
      const auto given = context_.options.token_type;
      type_ = given && width_of(*given) == width ? *given : integer_type(width, false);
    }
    if (tokens == 0 ? data_.empty() : type_ && width >= width_of(*type_)) return;
    bytes_.fail(bytes_.size(), cat("its size does not fit the ", counted(tokens, "token"), " that ",
                                   side_path, " promises"));
  }

  void search() {
    const ShardOptions& options = context_.options;
    if (!type_) type_ = options.token_type;
    if (!type_)
      throw DataError(
          file_.path(), "",
          "the file does not record its token type; give --token-type, or --vocab-size");
    if (!options.eod_id)
      throw DataError(file_.path(), "", "the file does not mark its documents; give --eod-id");
    const u64 width = width_of(*type_);
    if (data_.size() % width != 0)
      bytes_.fail(bytes_.size(), cat("the size is not a multiple of a token's ", width, " bytes"));
    constexpr u64 kPart = u64{1} << 22;
    const u64 tokens = data_.size() / width;
    std::vector<std::vector<u64>> parts(
        width_for(*options.eod_id) > width ? 0 : ceil_div(tokens, kPart));
    parallel_for(parts.size(), context_.threads, [&](u64 i) {
      parts[i] = with_width(width, [&]<class T>(T) {
        return ends_in<T>({i * kPart, least(tokens, (i + 1) * kPart)}, tokens);
      });
    });
    for (const auto& ends : parts) {
      for (const u64 end : ends) documents_.push_back({last_end(), end});
    }
    if (documents_.empty()) {
      throw DataError(file_.path(), "",
                      cat("no token is the end-of-document id ", *options.eod_id,
                          "; check --eod-id and --token-type"));
    }
  }

  template <class T>
  std::vector<u64> ends_in(Range part, u64 tokens) const {
    constexpr u64 kBatch = u64{1} << 15;
    const auto eod = static_cast<T>(*context_.options.eod_id);
    const auto bos = context_.options.bos_id;
    std::vector<T> values(least(kBatch, part.size()) + 1);
    std::vector<u64> ends;
    for (u64 at = part.begin; at < part.end; at += kBatch) {
      const u64 count = least(kBatch, part.end - at);
      file_.read(data_.begin + at * sizeof(T), values.data(),
                 least(count + 1, tokens - at) * sizeof(T));
      const auto stop = values.begin() + count;
      for (auto found = values.begin(); (found = std::find(found, stop, eod)) != stop;) {
        const u64 end = at + (++found - values.begin());
        if (!bos || end == tokens || *found == *bos) ends.push_back(end);
      }
    }
    return ends;
  }

  const File& file_;
  const ProbeContext& context_;
  Bytes bytes_;
  Range data_;
  std::optional<TokenType> type_;
  std::vector<Range> documents_;
};

}  // namespace

Probed probe_flat(const File& file, const ProbeContext& context) {
  return FlatProbe(file, context).run();
}

}  // namespace corpuscat
