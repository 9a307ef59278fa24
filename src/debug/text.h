// The pieces that reports are written with.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "lisse/location.h"

namespace lisse {

std::string bytes_text(double bytes);      // "1.5 MB"
std::string flops_text(double flops);      // "1.5 GFLOP"
std::string seconds_text(double seconds);  // "1.5 ms"
inline std::string bytes_text(int64_t bytes) { return bytes_text(static_cast<double>(bytes)); }
// "model.py:12-14,20 train.py:7", without folders.
std::string lines_text(std::vector<Location> lines);
// The same, and then the scope in brackets, if there is one.
std::string place_text(const std::vector<Location>& lines, const std::string& scope);
// "dot_general + add, tanh"
std::string kernel_name(const std::string& kind, const std::string& operations);
// Cut to the width of a table's column.
std::string shortened(std::string name);

// `text` in quotes, as JSON. A byte that isn't part of valid UTF-8 becomes U+FFFD.
std::string json_string(std::string_view text);
// The same for the content of an HTML element.
std::string html_text(std::string_view text);

// Lines up the cells of each row. `alignments` has an 'l' or an 'r' for each column.
std::string table_text(const std::vector<std::vector<std::string>>& rows, std::string_view alignments);

}  // namespace lisse
