// Written to the binary interface of Open MPI 3 to 5, libmpi.so.40, whose handles are the addresses of its symbols.
#include "runtime/job/mpi.h"

#include <dlfcn.h>
#include <unistd.h>

#include <array>

#include "base/format.h"

namespace lisse::job {
namespace {

using Handle = void*;
using OnDelete = int (*)(Handle, int, void*, void*);

constexpr int kThreadMultiple = 3, kMostErrorText = 256;
constexpr const char* kInstall =
    "install Open MPI (Debian's openmpi-bin), or set LISSE_MPI to the path of its libmpi.so; "
    "LISSE_MPI=off runs each process alone";

void* open_library(const std::string& name) {
  // Its plug-ins need its symbols.
  if (void* library = dlopen(name.c_str(), RTLD_NOW | RTLD_GLOBAL)) return library;
  throw ValueError("this process is one of several, but MPI can't be loaded", {.detail = dlerror(), .hint = kInstall});
}

// Takes the type of whatever it initialises.
struct Symbol {
  Symbol(void* library, const char* name) : address(dlsym(library, name)) {
    if (address != nullptr) return;
    throw ValueError(fmt::format("the MPI library has no {}, so it isn't Open MPI", name), {.hint = kInstall});
  }
  template <class T>
  operator T*() const {
    return reinterpret_cast<T*>(address);
  }
  void* address;
};

}  // namespace

struct Mpi::Library {
  void* file;
  Handle world = Symbol(file, "ompi_mpi_comm_world");
  Handle self = Symbol(file, "ompi_mpi_comm_self");
  Handle byte = Symbol(file, "ompi_mpi_byte");
  Handle errors_return = Symbol(file, "ompi_mpi_errors_return");
  void* never_copy = Symbol(file, "OMPI_C_MPI_COMM_NULL_COPY_FN");
  int (*initialized)(int*) = Symbol(file, "MPI_Initialized");
  int (*finalized)(int*) = Symbol(file, "MPI_Finalized");
  int (*init_thread)(int*, char***, int, int*) = Symbol(file, "MPI_Init_thread");
  int (*query_thread)(int*) = Symbol(file, "MPI_Query_thread");
  int (*finalize)() = Symbol(file, "MPI_Finalize");
  int (*abort)(Handle, int) = Symbol(file, "MPI_Abort");
  int (*error_string)(int, char*, int*) = Symbol(file, "MPI_Error_string");
  int (*comm_dup)(Handle, Handle*) = Symbol(file, "MPI_Comm_dup");
  int (*comm_rank)(Handle, int*) = Symbol(file, "MPI_Comm_rank");
  int (*comm_size)(Handle, int*) = Symbol(file, "MPI_Comm_size");
  int (*set_errhandler)(Handle, Handle) = Symbol(file, "MPI_Comm_set_errhandler");
  int (*create_keyval)(void*, OnDelete, int*, void*) = Symbol(file, "MPI_Comm_create_keyval");
  int (*set_attr)(Handle, int, void*) = Symbol(file, "MPI_Comm_set_attr");
  int (*isend)(const void*, int, Handle, int, int, Handle, Request*) = Symbol(file, "MPI_Isend");
  int (*irecv)(void*, int, Handle, int, int, Handle, Request*) = Symbol(file, "MPI_Irecv");
  int (*ibarrier)(Handle, Request*) = Symbol(file, "MPI_Ibarrier");
  int (*testsome)(int, Request*, int*, int*, void*) = Symbol(file, "MPI_Testsome");
  int (*cancel)(Request*) = Symbol(file, "MPI_Cancel");
  int (*wait)(Request*, void*) = Symbol(file, "MPI_Wait");
  int (*allgather)(const void*, int, Handle, void*, int, Handle, Handle) = Symbol(file, "MPI_Allgather");
};

Mpi::Mpi(const std::string& library, void (*before_finalize)()) : library_(new Library{open_library(library)}) {
  int has_begun = 0, has_ended = 0, level = 0, key = 0;
  library_->initialized(&has_begun);
  library_->finalized(&has_ended);
  if (has_ended != 0) throw ValueError("the program finalised MPI before it used Lisse");
  owns_mpi_ = has_begun == 0;
  check(owns_mpi_ ? library_->init_thread(nullptr, nullptr, kThreadMultiple, &level) : library_->query_thread(&level),
        "MPI_Init_thread");
  if (level != kThreadMultiple) {
    throw ValueError("MPI was initialised for one thread at a time, but Lisse communicates on a thread of its own",
                     {.hint = "call MPI_Init_thread with MPI_THREAD_MULTIPLE, or leave it to Lisse"});
  }
  check(library_->comm_dup(library_->world, &communicator_), "MPI_Comm_dup");
  library_->set_errhandler(communicator_, library_->errors_return);
  library_->comm_rank(communicator_, &rank_);
  library_->comm_size(communicator_, &size_);

  // MPI_Finalize first deletes the attributes of MPI_COMM_SELF.
  const OnDelete call = [](Handle, int, void* function, void*) {
    reinterpret_cast<void (*)()>(function)();
    return 0;
  };
  check(library_->create_keyval(library_->never_copy, call, &key, nullptr), "MPI_Comm_create_keyval");
  check(library_->set_attr(library_->self, key, reinterpret_cast<void*>(before_finalize)), "MPI_Comm_set_attr");
}

Mpi::Request Mpi::send(const void* data, size_t bytes, int process, int tag) const {
  Request request = nullptr;
  check(library_->isend(data, static_cast<int>(bytes), library_->byte, process, tag, communicator_, &request),
        "MPI_Isend");
  return request;
}

Mpi::Request Mpi::receive(void* data, size_t bytes, int process, int tag) const {
  Request request = nullptr;
  check(library_->irecv(data, static_cast<int>(bytes), library_->byte, process, tag, communicator_, &request),
        "MPI_Irecv");
  return request;
}

Mpi::Request Mpi::barrier() const {
  Request request = nullptr;
  check(library_->ibarrier(communicator_, &request), "MPI_Ibarrier");
  return request;
}

bool Mpi::test(std::vector<Request>& requests) const {
  std::vector<int> completed(requests.size());
  int count = 0;
  check(library_->testsome(static_cast<int>(requests.size()), requests.data(), &count, completed.data(), nullptr),
        "MPI_Testsome");
  for (int i = 0; i < count; ++i) requests[completed[i]] = nullptr;
  return count > 0;
}

void Mpi::cancel(Request request) const {
  library_->cancel(&request);
  library_->wait(&request, nullptr);
}

void Mpi::all_gather(const void* own, size_t bytes, void* all) const {
  const auto count = static_cast<int>(bytes);
  check(library_->allgather(own, count, library_->byte, all, count, library_->byte, communicator_), "MPI_Allgather");
}

void Mpi::finalize() const {
  int has_ended = 0;
  library_->finalized(&has_ended);
  if (owns_mpi_ && has_ended == 0) library_->finalize();
}

void Mpi::abort(int status) const {
  library_->abort(library_->world, status);
  _exit(status);
}

void Mpi::check(int code, const char* call) const {
  if (code == 0) return;
  std::array<char, kMostErrorText + 1> text{};
  int length = 0;
  library_->error_string(code, text.data(), &length);
  throw ValueError(fmt::format("{} failed: {}", call, text.data()));
}

}  // namespace lisse::job
