// How the processes on one host share its CPUs.
#pragma once

#include <sched.h>

#include <vector>

#include "lisse/containers.h"

namespace lisse::job {

// Left to itself, mpirun binds each of one or two processes to a single core, however many there are. Unless the user
// chose the binding, this gives the process an equal run of the launcher's cores instead.
void widen_default_binding();

// Where a process may run.
struct Seat {
  char host[128];
  cpu_set_t cpus;
};
Seat own_seat();

// The threads that a process should use: each of its CPUs is divided among the processes that may run there.
int fair_thread_count(const Seat& own, const std::vector<Seat>& all);

}  // namespace lisse::job
