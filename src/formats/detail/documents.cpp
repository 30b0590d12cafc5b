#include "formats/detail/documents.hpp"

#include "base/errors.hpp"
#include "base/text.hpp"
#include "formats/detail/bytes.hpp"
#include "formats/detail/codecs.hpp"

namespace corpuscat {
namespace {

/// Gives what a compressed file unpacks to. Reads must go forward, as it keeps little more than the
/// bytes of the last one.
class UnpackedBytes {
 public:
  UnpackedBytes(const File& file, Compression compression) : file_(file) {
    if (compression == Compression::kSnappy) {
      held_ = unpack_whole(file, compression, UINT64_MAX);
    } else {
      unpacker_.emplace(file, compression);
    }
  }

  /// The result is valid until the next call.
  std::string_view at(u64 offset, u64 count) {
    while (offset + count > first_ + held_.size()) {
      const u64 passed = least(offset - first_, held_.size());
      held_.erase(0, passed);
      first_ += passed;
      const std::string_view piece = unpacker_ ? unpacker_->next() : "";
      if (piece.empty())
        throw DataError(file_.path(), "",
                        cat("it unpacks to fewer than the ", counted(offset + count, "byte"),
                            " that its documents need"));
      held_ += piece;
    }
    return std::string_view(held_).substr(offset - first_, count);
  }

 private:
  const File& file_;
  std::optional<Unpacker> unpacker_;
  std::string held_;
  u64 first_ = 0;  ///< This is the offset of `held_`.
};

void visit_in(auto bytes, const Probed& probed, const ProbeContext& context,
              const DocumentVisitor& visit) {
  u64 before = 0;
  for (u64 document = 0; document < probed.facts.documents; ++document) {
    const u64 length = probed.documents.lengths[document];
    const Extent extent = extent_of(probed, document, before);
    const u64 size = length * width_of(extent.type);
    size > context.longest_visited ? context.pass_over(size)
                                   : visit(bytes.at(extent.offset, size), extent.type);
    before += length;
  }
}

}  // namespace

void visit_extents(const File& data, const Probed& probed, const ProbeContext& context,
                   const DocumentVisitor& visit) {
  if (probed.facts.compression == Compression::kNone)
    return visit_in(Bytes(data), probed, context, visit);
  visit_in(UnpackedBytes(data, probed.facts.compression), probed, context, visit);
}

Probed read_extents(const ShardFiles& files, const ProbeContext& context,
                    const DocumentVisitor& visit) {
  Probed probed = files.format.probe(files, context);
  visit_extents(files.data, probed, context, visit);
  return probed;
}

std::string_view first_line_of(std::string_view text) {
  text = text.substr(0, text.find('\n'));
  if (text.ends_with('\r')) text.remove_suffix(1);
  return text;
}

}  // namespace corpuscat
