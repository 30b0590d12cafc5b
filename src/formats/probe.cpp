#include "base/errors.hpp"
#include "base/paths.hpp"
#include "formats/content_sample.hpp"
#include "formats/detail/documents.hpp"
#include "formats/detail/impostors.hpp"
#include "formats/formats.hpp"

namespace corpuscat {
namespace {

/// These probes serve `ProbeContext::visit` themselves, as a document is no plain run of bytes.
bool visits_its_documents(Format format) {
  return format == Format::kArrowBatches || format == Format::kArrowRows ||
         format == Format::kParquet || format == Format::kTar;
}

Probed find_documents(const File& data, const File* index, std::string_view entry,
                      const ProbeContext& context) try {
  if (index != nullptr) return probe_megatron(*index, data.path(), data.status().size, context);
  if (!entry.empty()) return probe_mosaic(data, entry, context);
  if (const FileProbe probe = probe_for(name_of(data.path()))) return probe(data, context);
  throw DataError(data.path(), "", "its name is not that of a shard");
} catch (const DataError&) {
  if (index != nullptr) refuse_impostor(*index);  // That would be the true cause.
  refuse_impostor(data);
  throw;
}

}  // namespace

Probed probe_shard(const File& data, const File* index, std::string_view entry,
                   const ProbeContext& context) {
  Probed probed = find_documents(data, index, entry, context);
  if (probed.facts.sample.whole == 0) {
    IdCheck ids(context.options);
    probed.facts.sample = sample_content(data, probed, context.sampled, ids);
    ids.report(probed.facts);
  }
  if (context.visit && !visits_its_documents(probed.facts.format))
    visit_documents(data, probed, context.visit);
  return probed;
}

u64 document_hash(std::string_view content, TokenType type) {
  if (!is_tokens(type)) return hash64(content.data(), content.size());
  thread_local std::vector<i64> values;
  values.clear();
  append_widened(content, type, values);
  return hash64(values.data(), values.size() * sizeof(i64));
}

}  // namespace corpuscat
