#include "runtime/host_exchanges.h"

#include <cstring>

#include "base/context.h"
#include "base/format.h"
#include "runtime/job/courier.h"
#include "runtime/job/job.h"

namespace lisse {
namespace {

// Calls plan(round, process) for each other process, and carries out the result. Messages lie in the two buffers.
void exchange(const char* kind, std::string_view what, const Buffer& given, const Buffer& taken,
              const std::function<void(job::Round&, int64_t)>& plan) {
  const auto errand = std::make_shared<job::Errand>();
  errand->purpose = {located(std::string(what)),
                     digest_of(what.data(), what.size(), digest_of(kind, std::strlen(kind)))};
  errand->kind = kind;
  errand->bytes = taken.size();
  errand->held = {given, taken};
  for (int64_t process = 0; process < process_count(); ++process) {
    if (process != process_index()) plan(errand->first, process);
  }
  job::Courier& courier = job::courier();
  const job::Courier::Turn turn(courier);
  try {
    const BlockingScope unlocked;
    courier.post(errand);
    courier.await(*errand, false);
  } catch (...) {
    courier.give_up();
    throw;
  }
}

// Process i's part of the result runs from starts[i] to starts[i + 1].
Buffer gather(std::string_view what, const Buffer& own, const std::vector<size_t>& starts) {
  const auto bytes = [&](int64_t process) { return starts[process + 1] - starts[process]; };
  Buffer all(starts.back());
  std::memcpy(all.data() + starts[process_index()], own.data(), bytes(process_index()));
  exchange("all_gather", what, own, all, [&](job::Round& round, int64_t process) {
    round.sends.push_back({process, own.data(), bytes(process_index())});
    round.receives.push_back({process, all.data() + starts[process], bytes(process)});
  });
  return all;
}

Buffer copy_of(const void* data, size_t bytes) {
  Buffer copy(bytes);
  if (bytes > 0) std::memcpy(copy.data(), data, bytes);
  return copy;
}

}  // namespace

void sync_global_devices(std::string_view name, Caller /*caller*/) {
  all_gather_buffers(fmt::format("sync_global_devices(\"{}\")", name), Buffer(0), 0);
}

std::vector<std::string> all_gather_bytes(std::string_view what, std::string_view own) {
  const size_t length = own.size();
  const Buffer lengths = all_gather_buffers(what, copy_of(&length, sizeof length), sizeof length);
  std::vector<size_t> starts(process_count() + 1);
  std::memcpy(&starts[1], lengths.data(), process_count() * sizeof length);
  for (size_t i = 1; i < starts.size(); ++i) starts[i] += starts[i - 1];
  if (starts.size() == 2 || starts.back() == 0) return {starts.size() - 1, std::string(own)};

  const Buffer all = gather(what, copy_of(own.data(), length), starts);
  std::vector<std::string> parts;
  for (size_t i = 1; i < starts.size(); ++i) {
    parts.emplace_back(reinterpret_cast<const char*>(all.data()) + starts[i - 1], starts[i] - starts[i - 1]);
  }
  return parts;
}

Buffer all_gather_buffers(std::string_view what, const Buffer& own, size_t bytes) {
  if (process_count() == 1) return own;
  std::vector<size_t> starts;
  for (int64_t process = 0; process <= process_count(); ++process) starts.push_back(process * bytes);
  return gather(what, own, starts);
}

Buffer broadcast_buffer(std::string_view what, const Buffer& own, size_t bytes, int64_t source) {
  if (process_count() == 1) return own;
  const bool is_source = process_index() == source;
  Buffer result = is_source ? own : Buffer(bytes);
  exchange("broadcast", what, own, result, [&](job::Round& round, int64_t process) {
    if (is_source) round.sends.push_back({process, own.data(), bytes});
    if (process == source) round.receives.push_back({process, result.data(), bytes});
  });
  return result;
}

}  // namespace lisse
