// Compiled objects, kept between processes.
#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace lisse {

// `key` is any bytes that determine the object. Neither function throws: a cache that is missing, damaged, full or
// read-only costs only time.
std::optional<std::string> load_cached_object(std::string_view key);
void store_cached_object(std::string_view key, std::string_view object);

}  // namespace lisse
