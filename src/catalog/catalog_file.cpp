#include "catalog/catalog_file.hpp"

#include <set>

#include "base/errors.hpp"
#include "base/text.hpp"

namespace corpuscat {

void Array::fail(u64 i) const {
  file_->damaged(cat("byte ", place_->offset), cat(place_->name, " has no element ", i));
}

Range Array::range(u64 i) const {
  const Range found{(*this)[i], (*this)[i + 1]};
  if (found.begin > found.end)
    file_->damaged(cat("byte ", place_->offset + i * width_), cat(place_->name, " falls"));
  return found;
}

std::string_view Array::slice(Range range) const {
  if (range.end > size_ || range.begin > range.end) fail(range.end - 1);
  return {data_ + range.begin * width_, range.size() * width_};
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
    std::memcpy(&footer, rest.end(), sizeof footer);
  }
  if (footer.magic != kFooterMagic) {
    if (!rest.starts_with("\x89HDF")) throw DataError(path_, "byte 0", "not a corpuscat catalog");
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
  if (footer.version == 0 || crc_of(rest.substr(start)) != footer.directory_crc) {
    damaged(cat("byte ", start), "its directory fails its checksum");
  }
  return rest.substr(start);
}

void CatalogFile::read_directory(std::string_view text) {
  auto directory = nlohmann::ordered_json::parse(text);
  snapshot_id_ = directory.at("snapshot_id");
  manifest_ = std::move(directory.at("manifest"));
  const std::set<std::string> features = {"format:arrow",    "format:flat",    "format:jsonl",
                                          "format:megatron", "format:mosaic",  "format:parquet",
                                          "format:tar",      "packing:concat", "packing:none"};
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
    places_[place.name] = place;
  }
}

Array CatalogFile::array(const std::string& name) const {
  const auto found = places_.find(name);
  if (found == places_.end()) damaged("directory", cat("it lacks ", name));
  return {*this, found->second, mapping_.bytes().data() + found->second.offset};
}

}  // namespace corpuscat
