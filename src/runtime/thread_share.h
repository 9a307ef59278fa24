// Lets the thread pool leave CPUs to other processes, without its knowing of them: a standalone model has the pool, but
// must never join its host program's job.
#pragma once

namespace lisse {

// `share` gives the most threads to use by default. Call this before the first kernel runs.
void set_thread_share(int (*share)());

}  // namespace lisse
