// Work in a profile that belongs to no one thread.
#pragma once

#include <chrono>

#include "runtime/timeline.h"

namespace lisse {

// Adds an event that ends now to the track of this name, if a profile is being taken. A track's events must not
// overlap.
void record_span(const char* track, const StepDescriptionPtr& step, std::chrono::steady_clock::time_point start);

}  // namespace lisse
