// The OpenBLAS that factorisations run on. It is loaded at its first use, starts no threads, and shares nothing with
// any other BLAS in the process.
#pragma once

#include <cstdint>
#include <mutex>
#include <string>

namespace lisse::openblas {

// This is the build with 64-bit integers, so no size or workspace overflows.
using Int = int64_t;

// The address of a Fortran routine, such as "dpotrf". Throws FileError if the library is missing.
void* find(const std::string& routine);

// Hold this while calling a routine. It keeps the callers fewer than OpenBLAS's buffers, and makes fork() wait, so that
// a child never inherits one of OpenBLAS's locks.
std::unique_lock<std::mutex> enter();

}  // namespace lisse::openblas
