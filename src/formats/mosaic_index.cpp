#include "formats/mosaic_index.hpp"

#include <nlohmann/json.hpp>

#include "base/errors.hpp"
#include "base/text.hpp"
#include "formats/detail/json_copier.hpp"

namespace corpuscat {
namespace {

constexpr u64 kIndexPiece = u64{1} << 18;
constexpr u64 kLongestValue = u64{16} << 20;

void read_file_key(JsonCopier& json, MosaicShard& shard) {
  const u64 before = shard.basenames.size();
  json.expect('{', "a file must be an object or null");
  for (bool is_first = true; json.has_next('}', is_first); is_first = false) {
    if (json.key() != "basename") {
      json.value();
      continue;
    }
    json.peek();
    const u64 start = json.flush() + 1;
    json.string();
    shard.basenames.push_back({start, json.flush() - 1});
  }
  if (shard.basenames.size() != before + 1)
    throw JsonCopier::SyntaxError{"the file that ends here needs one basename"};
}

void read_shard(JsonCopier& json, const std::string& output, MosaicShard& shard) {
  shard.basenames.clear();
  shard.raw_basename = {};
  std::array<Range, 3> columns{};
  json.expect('{', "a shard must be an object");
  for (bool is_first = true; json.has_next('}', is_first); is_first = false) {
    const std::string_view key = json.key();
    if ((key == "raw_data" || key == "zip_data" || key == "raw_meta" || key == "zip_meta") &&
        json.peek() != 'n') {
      read_file_key(json, shard);
      if (key == "raw_data") shard.raw_basename = shard.basenames.back();
    } else if (key == "column_names" || key == "column_encodings" || key == "columns") {
      Range& part = columns.at(key == "column_names" ? 0 : (key == "columns" ? 2 : 1));
      part.begin = json.flush();
      json.value();
      part.end = json.flush();
    } else {
      json.value();
    }
  }
  if (shard.raw_basename.empty())
    throw JsonCopier::SyntaxError{"the shard that ends here has no raw_data"};
  shard.columns.clear();
  for (const Range part : columns) shard.columns.append(output, part.begin, part.size());
}

class IndexReader {
 public:
  explicit IndexReader(const File& file) : file_(file) {}

  bool run(const std::function<void(const MosaicShard&)>& visit) {
    if (file_.status().size == 0) throw DataError(file_.path(), "byte 0", "the index is empty");
    bool is_object = false;
    step([&](JsonCopier& json) {
      if (json.peek() == '\0') throw JsonCopier::Incomplete();
      if ((is_object = json.peek() == '{')) json.expect('{', "");
    });
    bool has_shards = false;
    std::string version = "none";
    for (bool is_first = true; is_object; is_first = false) {
      std::string key;
      step([&](JsonCopier& json) {
        if (!(is_object = json.has_next('}', is_first))) return;
        if ((key = json.key()) == "shards") return json.expect('[', "expected a list of shards");
        const u64 start = json.flush();
        json.value();
        if (key == "version") version = output_.substr(start, json.flush());
      });
      if (key != "shards") continue;
      if (std::exchange(has_shards, true)) fail(0, "there are two lists of shards");
      read_shards(visit);
    }
    if (!has_shards) return false;
    do {
      if (!trim(std::string_view(input_).substr(used_)).empty())
        fail(0, "not JSON: more follows its end");
      used_ = input_.size();
    } while (refill());
    if (version != "2")
      throw DataError(
          file_.path(), "",
          cat("the index's version is ", version.substr(0, 20), "; only version 2 is known"));
    return true;
  }

 private:
  [[noreturn]] void fail(u64 ahead, std::string cause) const {
    throw DataError(file_.path(), cat("byte ", offset_ + used_ + ahead), std::move(cause));
  }

  bool refill() {
    input_.erase(0, used_);
    offset_ += std::exchange(used_, 0);
    const u64 kept = input_.size();
    input_.resize(least(kept + most(kIndexPiece, kept), file_.status().size - offset_));
    file_.read(offset_ + kept, &input_[kept], input_.size() - kept);
    return input_.size() > kept;
  }

  /// Runs `parse` on the unread input, and again on more of it if it runs out.
  template <class Parse>
  void step(const Parse& parse) {
    while (true) {
      output_.clear();
      JsonCopier json(std::string_view(input_).substr(used_), output_);
      try {
        if (used_ < input_.size()) {
          parse(json);
          json.flush();
          used_ += json.consumed();
          return;
        }
      } catch (const JsonCopier::SyntaxError& bad) {
        fail(json.consumed(), cat("not a valid index: ", bad.cause));
      } catch (const JsonCopier::Incomplete&) {
        if (input_.size() - used_ > kLongestValue) fail(0, "a value is past the limit of 16 MiB");
      }
      if (!refill()) fail(input_.size(), "truncated: the index ends too soon");
    }
  }

  void read_shards(const std::function<void(const MosaicShard&)>& visit) {
    for (bool is_first = true, more = true;; is_first = false) {
      step([&](JsonCopier& json) {
        if (!(more = json.has_next(']', is_first))) return;
        json.peek();
        json.flush();
        output_.clear();
        shard_.offset = offset_ + used_ + json.consumed();
        read_shard(json, output_, shard_);
      });
      if (!more) return;
      shard_.text = output_;
      visit(shard_);
    }
  }

  const File& file_;
  std::string input_;
  u64 offset_ = 0;  ///< This is where `input_` starts in the file.
  u64 used_ = 0;
  std::string output_;
  MosaicShard shard_;
};

}  // namespace

std::string MosaicShard::path() const {
  const std::string_view spelled = text.substr(raw_basename.begin, raw_basename.size());
  if (spelled.find('\\') == std::string_view::npos) return std::string(spelled);
  const auto name = nlohmann::json::parse(
      text.substr(raw_basename.begin - 1, raw_basename.size() + 2), nullptr, false);
  return name.is_string() ? name.get<std::string>() : std::string(spelled);
}

void MosaicShard::append_to(std::string& out, std::string_view prefix) const {
  u64 at = 0;
  for (const Range name : basenames) {
    out.append(text.substr(at, name.begin - at)).append(prefix);
    at = name.begin;
  }
  out.append(text.substr(at));
}

std::string MosaicShard::without_folders() const {
  std::string out;
  u64 at = 0;
  for (const Range name : basenames) {
    out.append(text.substr(at, name.begin - at));
    at = name.begin + (text.substr(name.begin, name.size()).rfind('/') + 1);
  }
  return out.append(text.substr(at));
}

MosaicShard parse_mosaic_shard(const std::string& origin, const std::string& text,
                               std::string& spelled) {
  MosaicShard shard;
  JsonCopier json(text, spelled);
  try {
    read_shard(json, spelled, shard);
  } catch (const JsonCopier::SyntaxError& bad) {
    throw DataError(origin, "", cat("a Mosaic shard's entry is damaged: ", bad.cause));
  } catch (const JsonCopier::Incomplete&) {
    throw DataError(origin, "", "a Mosaic shard's entry is cut short");
  }
  json.flush();
  shard.text = spelled;
  return shard;
}

std::string json_escaped(const std::string& text) {
  const std::string quoted = nlohmann::json(text).dump(-1, ' ', true);
  return quoted.substr(1, quoted.size() - 2);
}

bool read_mosaic_index(const File& file, const std::function<void(const MosaicShard&)>& visit) {
  return IndexReader(file).run(visit);
}

}  // namespace corpuscat
