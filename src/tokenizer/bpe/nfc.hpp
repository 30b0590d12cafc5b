#pragma once

#include <string>
#include <string_view>

namespace corpuscat::bpe {

/// Returns `text` in NFC, as the `tokenizers` package computes it. The result is `text` itself if
/// nothing changes, and otherwise lies in `storage`. Throws Refusal past the limits.
std::string_view to_nfc(std::string_view text, std::string& storage);

}  // namespace corpuscat::bpe
