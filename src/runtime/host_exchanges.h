// Exchanges between all the processes of the job, outside any compiled program.
//
// Every process makes the same calls in the same order, counting the programs that communicate, and from one thread at
// a time. `what` names the call: processes that give different names get a ValueError.
#pragma once

#include <cstddef>
#include <string>
#include <vector>

#include "lisse/processes.h"
#include "runtime/buffer.h"

namespace lisse {

// What each process gave, in order of index. The lengths may differ.
std::vector<std::string> all_gather_bytes(std::string_view what, std::string_view own);

// The first `bytes` of each process's buffer, end to end.
Buffer all_gather_buffers(std::string_view what, const Buffer& own, size_t bytes);
// The first `bytes` of the buffer of process `source`.
Buffer broadcast_buffer(std::string_view what, const Buffer& own, size_t bytes, int64_t source);

}  // namespace lisse
