#pragma once

#include "formats/descriptor.hpp"
#include "formats/record_sink.hpp"

// The readers of records that are too long to share a file with their format's probe. They work as
// `FormatDescriptor::read_records` does.
namespace corpuscat {

void read_jsonl_records(const ShardFiles& files, Range part, RecordSink& sink);
std::vector<RecordPart> cut_jsonl_records(const ShardFiles& files, u64 part_bytes);

void read_arrow_records(const ShardFiles& files, Range part, RecordSink& sink);
void read_mosaic_records(const ShardFiles& files, Range part, RecordSink& sink);
void read_tar_records(const ShardFiles& files, Range part, RecordSink& sink);

/// Reads a file that is one document.
void read_text_file(const File& file, RecordSink& sink);
/// Adds the bytes of a text file as a record, without a byte order mark. UTF-16 is a bad record.
void add_text_file(std::string_view bytes, std::string_view kept, RecordSink& sink);

}  // namespace corpuscat
