#include "catalog/catalog_file.hpp"

#include <set>

#include "base/errors.hpp"
#include "base/memory.hpp"
#include "base/text.hpp"
#include "formats/shard.hpp"

namespace corpuscat {

void Array::fail(u64 i) const {
  if (file_ == nullptr) throw DataError("", "", "the catalog is damaged: an array is missing");
  file_->damaged(cat("byte ", place_->offset), cat(place_->name, " has no element ", i));
}

u64 Array::lower_bound(u64 value, Range places) const {
  Range left = places;
  while (!left.empty()) {
    const u64 middle = left.begin + left.size() / 2;
    left = (*this)[middle] < value ? Range{middle + 1, left.end} : Range{left.begin, middle};
  }
  return left.begin;
}

Range Array::range(u64 i) const {
  const Range found{(*this)[i], (*this)[i + 1]};
  if (found.begin > found.end)
    file_->damaged(cat("byte ", place_->offset + i * width_), cat(place_->name, " falls"));
  return found;
}

std::string_view Array::slice(Range range) const {
  if (range.end > size_ || range.begin > range.end) fail(range.end - 1);
  const std::string_view part(data_ + range.begin * width_, range.size() * width_);
  return remote_ != nullptr ? remote_->need(part) : part;
}

void Array::page_out(Range range) const {
  if (remote_ == nullptr && !range.empty())
    drop_file_pages(std::as_bytes(std::span(slice(range))),
                    std::as_bytes(std::span(slice({0, size_}))));
}

CatalogFile::CatalogFile(std::string path) : path_(std::move(path)), mapping_(File::open(path_)) {
  try {
    read_directory(find_directory());
  } catch (const nlohmann::json::exception& error) {
    damaged("directory", error.what());
  }
}

void CatalogFile::damaged(const std::string& place, const std::string& cause) const {
  throw DataError(path_, place, "the catalog is damaged: " + cause);
}

std::string_view CatalogFile::find_directory() const {
  std::string_view rest = mapping_.bytes();
  Footer footer{.magic = {}};
  if (rest.size() >= sizeof footer) {
    rest.remove_suffix(sizeof footer);
    std::memcpy(&footer, read({rest.size(), bytes()}).data(), sizeof footer);
  }
  if (footer.magic != kFooterMagic) {
    if (read({0, 4}) != "\x89HDF") throw DataError(path_, "byte 0", "not a corpuscat catalog");
    throw DataError(
        path_, cat("byte ", bytes()),
        "an HDF5 file without a catalog's footer: it is cut short, rewritten, or not a catalog");
  }
  if (footer.version > kFormatVersion) {
    throw DataError(path_, "",
                    cat("format version ", footer.version, " is newer than this reader's ",
                        kFormatVersion, "; upgrade corpuscat"));
  }
  const u64 start = rest.size() - least(rest.size(), footer.directory_bytes);
  if (footer.version == 0 || crc_of(read({start, rest.size()})) != footer.directory_crc) {
    damaged(cat("byte ", start), "its directory fails its checksum");
  }
  return rest.substr(start);
}

void CatalogFile::read_directory(std::string_view text) {
  auto directory = nlohmann::ordered_json::parse(text);
  directory_offset_ = text.data() - mapping_.bytes().data();
  snapshot_id_ = directory.at("snapshot_id");
  if (directory.contains("layout_checksum")) layout_checksum_ = directory["layout_checksum"];
  manifest_ = std::move(directory.at("manifest"));
  std::set<std::string> features = {"packing:concat",   "packing:none", "packing:best-fit",
                                    "pieces",           "grown-shards", "compression:xz",
                                    "trimmed-segments", "selection"};
  for (const FormatName& format : kFormatNames) features.insert(cat("format:", format.name));
  for (const auto& feature : manifest_.at("features")) {
    if (features.contains(feature)) continue;
    throw DataError(path_, "",
                    cat("this reader lacks the feature ", feature.dump(), "; upgrade corpuscat"));
  }
  const std::set<std::string> types = {"u1", "u2", "u4", "u8", "f8", "text"};
  for (const auto& entry : directory.at("arrays")) {
    const ArrayPlace place{entry.at(0), entry.at(1), entry.at(3), entry.at(2)};
    if (!types.contains(place.type) || place.offset % kPageBytes != 0 || place.offset > bytes() ||
        place.count > (bytes() - place.offset) / place.width()) {
      damaged("directory", cat(place.name, " does not lie in the file"));
    }
    numbers_[place.name] = places_.size();
    places_.push_back(place);
  }
}

Array CatalogFile::array(const std::string& name) const {
  const auto found = numbers_.find(name);
  if (found == numbers_.end()) damaged("directory", cat("it lacks ", name));
  return {*this, places_[found->second], mapping_};
}

}  // namespace corpuscat
