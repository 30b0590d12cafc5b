#include "formats/detail/documents.hpp"

#include "formats/detail/bytes.hpp"
#include "formats/detail/forward_bytes.hpp"

namespace corpuscat {
namespace {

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
  visit_in(ForwardBytes(data, probed.facts.compression), probed, context, visit);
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
