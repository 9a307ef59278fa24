// An event file is a series of records: a length of 8 bytes, its checksum, the data, and their checksum. The data are
// a protocol buffer, of which these fields are used:
//
//   Event   { double wall_time = 1; int64 step = 2; string file_version = 3; Summary summary = 5; }
//   Summary { repeated Value value = 1; }
//   Value   { string tag = 1; float simple_value = 2; }
#include <fcntl.h>

#include <chrono>
#include <cstring>

#include "train/logs.h"

namespace lisse::train {
namespace {

enum WireType : uint8_t { kVarint = 0, kFixed64 = 1, kSized = 2, kFixed32 = 5 };
constexpr size_t kHeadBytes = 12, kTailBytes = 4;
constexpr size_t kStepAt = 10;  // in the events written here, which start with the time

template <class T>
std::string bytes_of(T value) {
  return {reinterpret_cast<const char*>(&value), sizeof value};
}

std::string varint(uint64_t value) {
  std::string bytes;
  for (; value >= 0x80; value >>= 7) bytes += static_cast<char>(value | 0x80);
  return bytes + static_cast<char>(value);
}

std::string field(int number, WireType type, const std::string& bytes) {
  return varint(number << 3 | type) + (type == kSized ? varint(bytes.size()) : "") + bytes;
}

// CRC-32C, rotated and offset as TensorFlow's records have it.
std::string checksum(std::string_view bytes) {
  uint32_t crc = ~0U;
  for (const unsigned char byte : bytes) {
    crc ^= byte;
    for (int bit = 0; bit < 8; ++bit) crc = (crc >> 1) ^ ((crc & 1) * 0x82f63b78);
  }
  crc = ~crc;
  return bytes_of<uint32_t>((crc >> 15 | crc << 17) + 0xa282ead8);
}

// Empty unless a sound record starts the bytes.
std::string_view first_event(std::string_view bytes) {
  uint64_t size = 0;
  if (bytes.size() < kHeadBytes + kTailBytes) return {};
  std::memcpy(&size, bytes.data(), sizeof size);
  if (size <= kStepAt || size > bytes.size() - kHeadBytes - kTailBytes) return {};
  const std::string_view event = bytes.substr(kHeadBytes, size);
  return bytes.substr(kHeadBytes + size, kTailBytes) == checksum(event) ? event : std::string_view();
}

int64_t step_of(std::string_view event) {
  uint64_t step = 0;
  for (size_t at = kStepAt, shift = 0; at < event.size() && shift < 64; ++at, shift += 7) {
    step |= static_cast<uint64_t>(event[at] & 0x7f) << shift;
    if ((event[at] & 0x80) == 0) break;
  }
  return static_cast<int64_t>(step);
}

}  // namespace

EventLog::EventLog(const std::string& path, int64_t last_step) : file_(path, O_RDWR | O_CREAT | O_APPEND) {
  const std::string bytes = file_.read(0, file_.size());
  size_t kept = 0;
  for (;;) {
    const std::string_view event = first_event(std::string_view(bytes).substr(kept));
    if (event.empty() || step_of(event) > last_step) break;
    kept += kHeadBytes + event.size() + kTailBytes;
  }
  file_.truncate(kept);
  if (kept == 0) add_event(0, field(3, kSized, "brain.Event:2"));
}

void EventLog::add(int64_t step, const std::string& group, const Values& values) const {
  std::string summary;
  for (const auto& [name, value] : values) {
    summary += field(1, kSized,
                     field(1, kSized, group + "/" + name) + field(2, kFixed32, bytes_of(static_cast<float>(value))));
  }
  add_event(step, field(5, kSized, summary));
}

void EventLog::add_event(int64_t step, const std::string& fields) const {
  const std::chrono::duration<double> now = std::chrono::system_clock::now().time_since_epoch();
  const std::string event = field(1, kFixed64, bytes_of(now.count())) + field(2, kVarint, varint(step)) + fields;
  const std::string size = bytes_of<uint64_t>(event.size());
  file_.write(size + checksum(size) + event + checksum(event));
}

}  // namespace lisse::train
