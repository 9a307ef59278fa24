// This process's membership of a job that mpirun or srun started. It joins when it first needs to know of the others.
#pragma once

#include <cstdint>
#include <string_view>

namespace lisse::job {

class Courier;
// Of a job of several processes. Throws ValueError in a forked child.
Courier& courier();

// Says that this process is about to exit with an error, and ends the job shortly, even if the exit then gets stuck.
void abandon(std::string_view reason);

// The number in an environment variable, or 0.
int64_t number_in(const char* variable);

}  // namespace lisse::job
