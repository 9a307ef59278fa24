// The little of MPI that Lisse uses. The library is loaded at run time, and its headers aren't needed to build.
#pragma once

#include <cstddef>
#include <string>
#include <vector>

namespace lisse::job {

// All the processes, on a communicator of Lisse's own. One thread uses it at a time.
class Mpi {
 public:
  using Request = void*;
  static constexpr int kAnyProcess = -1;

  // Initialises MPI, unless the program has. `before_finalize` is called whoever finalises it. Throws ValueError.
  Mpi(const std::string& library, void (*before_finalize)());

  int rank() const { return rank_; }
  int size() const { return size_; }

  // A message has less than 2 GiB. Those with one tag arrive in the order in which they were sent.
  Request send(const void* data, size_t bytes, int process, int tag) const;
  Request receive(void* data, size_t bytes, int process, int tag) const;
  Request barrier() const;
  // Moves messages along, and makes null the requests that have completed. Says whether any has.
  bool test(std::vector<Request>& requests) const;
  void cancel(Request request) const;
  // Blocks.
  void all_gather(const void* own, size_t bytes, void* all) const;

  // Does nothing if the program initialised MPI itself.
  void finalize() const;
  [[noreturn]] void abort(int status) const;

 private:
  struct Library;
  void check(int code, const char* call) const;

  const Library* library_;  // never unloaded
  void* communicator_ = nullptr;
  int rank_ = 0, size_ = 0;
  bool owns_mpi_ = false;
};

}  // namespace lisse::job
