// The file of an exported function. docs/export.md lays it out.
#pragma once

#include "export/exported.h"

namespace lisse::exporting {

inline constexpr std::string_view kMagic = "\x89LISSEFN";
inline constexpr uint64_t kFormatVersion = 1;
// The magic, then the version, the length of the rest and its checksum, each in 64 bits.
inline constexpr size_t kHeaderBytes = 32;

// The reader refuses more, so the writer does too. A switch has an attribute for each branch.
inline constexpr size_t kMostAttributes = 4096;

// What comes before a value of an attribute, and before a size.
enum class Tag : uint8_t { kInteger = 0, kSizes = 1, kText = 2, kArray = 3, kGraph = 4 };

std::string header_for(std::string_view body);
std::string write_body(const Contents& contents);
// Throws an Error of any kind.
Contents read_body(std::string_view body);

}  // namespace lisse::exporting
