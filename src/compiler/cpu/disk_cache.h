// Compiled objects, kept between processes.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace lisse {

// `key` is any bytes that determine the object. Neither function throws: a cache that is missing, damaged, full or
// read-only costs only time.
std::optional<std::string> load_cached_object(std::string_view key);
void store_cached_object(std::string_view key, std::string_view object);

// If the entries take more than `most_bytes`, removes the least recently used until they take three quarters of that.
// Storing does this now and then.
void prune_cached_objects(int64_t most_bytes);

}  // namespace lisse
