// Writing a small file whole, or not at all.
#pragma once

#include <string>
#include <string_view>

namespace lisse {

// A reader finds either the old file or all of the new one. Throws FileError, and then leaves nothing behind.
void write_file(const std::string& path, std::string_view content);

}  // namespace lisse
