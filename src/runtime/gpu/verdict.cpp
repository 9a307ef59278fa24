#include "runtime/gpu/verdict.h"

#include <algorithm>
#include <array>

#include "runtime/gpu/gpu.h"

namespace lisse::gpu {
namespace {

// A loop that never reads a result waits, and learns of an error, after this many steps.
constexpr size_t kMostOpenVerdicts = 64;

using Note = std::array<int64_t, 2>;

std::byte* bytes_of(Note& note) { return reinterpret_cast<std::byte*>(note.data()); }

}  // namespace

Verdict::Verdict(Gpu& gpu, std::shared_ptr<const Checks> checks)
    : gpu_(&gpu), checks_(std::move(checks)), note_(allocate(gpu, sizeof(Note))) {
  Note zeros{};
  gpu.upload(address(), bytes_of(zeros), sizeof zeros);
}

void Verdict::require_none_failed() const {
  Note note{};
  gpu_->download(bytes_of(note), address(), sizeof note);
  if (note[0] == 0) return;
  std::byte failed{1};
  const std::array<std::byte*, 2> operands{&failed, bytes_of(note) + sizeof(int64_t)};
  (*checks_)[note[0] - 1](operands.data());
}

void Verdict::require_passed() const {
  if (!has_passed_) require_none_failed();
  has_passed_ = true;
}

void require_passed(const Verdicts& verdicts) {
  if (verdicts == nullptr) return;
  for (const auto& verdict : *verdicts) verdict->require_passed();
}

Verdicts open_verdicts(Span<Buffer> buffers) {
  std::vector<std::shared_ptr<const Verdict>> open;
  const void* last_seen = nullptr;  // the results of one run share a list, and mostly come together
  for (const Buffer& buffer : buffers) {
    const Verdicts& verdicts = verdicts_of(buffer);
    if (verdicts == nullptr || std::exchange(last_seen, verdicts.get()) == verdicts.get()) continue;
    for (const auto& verdict : *verdicts) {
      if (!verdict->has_passed() && std::find(open.begin(), open.end(), verdict) == open.end()) open.push_back(verdict);
    }
  }
  if (open.empty()) return nullptr;
  Verdicts all = std::make_shared<const decltype(open)>(std::move(open));
  if (all->size() < kMostOpenVerdicts) return all;
  require_passed(all);
  return nullptr;
}

}  // namespace lisse::gpu
