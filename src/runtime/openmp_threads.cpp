#include "runtime/openmp_threads.h"

#include <utility>

#include "runtime/float_mode.h"

namespace lisse {
namespace {

thread_local const OnOpenMpThreads* innermost = nullptr;

}  // namespace

OnOpenMpThreads::OnOpenMpThreads(const OpenMp& runtime, int threads)
    : runtime_(runtime), threads_(threads), outer_(std::exchange(innermost, this)) {}

OnOpenMpThreads::~OnOpenMpThreads() { innermost = outer_; }

const OnOpenMpThreads* OnOpenMpThreads::current() { return innermost; }

void OnOpenMpThreads::run(void (*work)(void* context, int number), void* context) const {
  auto member = [&] {
    const FlushSubnormals mode;
    work(context, runtime_.thread_number());
  };
  const StandardFloatMode inherited;  // by any thread that starts now, and later serves the other library
  runtime_.parallel([](void* data) { (*static_cast<decltype(member)*>(data))(); }, &member,
                    static_cast<unsigned>(threads_), 0);
}

}  // namespace lisse
