// What Python tells Lisse: the user's line, when its lock may be let go, and Ctrl-C.
#include <pthread.h>
#include <unistd.h>

#include <chrono>
#include <unordered_map>

#include "base/context.h"
#include "base/user_code.h"
#include "setup.h"

namespace lisse::python {
namespace {

// Getting the GIL back can take a whole switch interval, so signals are looked for only this often.
constexpr std::chrono::milliseconds kPollInterval{100};
constexpr size_t kMostFileNames = 4096;

// The folders of Lisse and NumPy. Their frames are never the user's.
PyObject* library_folders = nullptr;
unsigned long main_thread = 0;

// Set while this thread has let go of the GIL.
struct Blocked {
  PyThreadState* state = nullptr;
  Location where;  // noted in advance: waiting for the GIL while holding one of Lisse's locks could deadlock
};
thread_local Blocked blocked;

// The lasting name of a code object's file, or null for a library's.
const char* user_file(PyObject* name) {
  static auto& known = *new std::unordered_map<PyObject*, std::pair<nb::object, const char*>>;
  if (const auto found = known.find(name); found != known.end()) return found->second.second;
  if (known.size() == kMostFileNames) known.clear();
  const bool is_library = nb::handle(name).attr("startswith")(nb::handle(library_folders)).is(Py_True);
  const char* file = is_library ? nullptr : intern_file_name(to_text(name));
  known.try_emplace(name, nb::borrow(name), file);
  return file;
}

Location user_location() {
  if (blocked.state != nullptr) return blocked.where;
  if (PyGILState_Check() == 0) return {};  // one of Lisse's own threads
  for (nb::object frame = nb::borrow(reinterpret_cast<PyObject*>(PyEval_GetFrame())); frame.is_valid();) {
    auto* current = reinterpret_cast<PyFrameObject*>(frame.ptr());
    PyCodeObject* code = PyFrame_GetCode(current);
    Py_DECREF(code);  // the frame holds it
    if (const char* file = user_file(code->co_filename)) return {file, PyFrame_GetLineNumber(current)};
    frame = nb::steal(reinterpret_cast<PyObject*>(PyFrame_GetBack(current)));
  }
  return {};
}

void* release_lock() {
  blocked.where = user_location();
  return blocked.state = PyEval_SaveThread();
}

void acquire_lock(void* state) {
  // Python ends a daemon thread that wakes during shutdown by unwinding it, which would abort the process at the first
  // destructor. Such a thread waits here for the exit instead.
  struct WaitIfUnwound {
    ~WaitIfUnwound() {
      while (blocked.state != nullptr) pause();
    }
  } const guard;
  PyEval_RestoreThread(static_cast<PyThreadState*>(state));
  blocked.state = nullptr;
}

void check_signals() {
  if (PyErr_CheckSignals() != 0) throw nb::python_error();
}

void poll_interrupt() {
  if (PyThread_get_thread_ident() != main_thread) return;  // Python runs signal handlers nowhere else
  if (blocked.state == nullptr) return check_signals();
  static std::chrono::steady_clock::time_point last_poll;
  const auto now = std::chrono::steady_clock::now();
  if (now - last_poll < kPollInterval) return;
  last_poll = now;
  acquire_lock(blocked.state);
  struct ReleaseAgain {
    ~ReleaseAgain() { blocked.state = PyEval_SaveThread(); }
  } const release;
  check_signals();
}

nb::object folder_of(const char* package) { return nb::module_::import_(package).attr("__path__")[0] + nb::str("/"); }

}  // namespace

void install_host_hooks() {
  library_folders = nb::make_tuple(folder_of("lisse"), folder_of("numpy")).release().ptr();
  main_thread = nb::cast<unsigned long>(nb::module_::import_("threading").attr("main_thread")().attr("ident"));
  pthread_atfork(nullptr, nullptr, [] { main_thread = PyThread_get_thread_ident(); });
  set_host_hooks({user_location, release_lock, acquire_lock, poll_interrupt});
  set_interrupt_test([](const std::exception& error) {
    const auto* raised = dynamic_cast<const nb::python_error*>(&error);
    return raised != nullptr && !raised->matches(PyExc_Exception);
  });
}

}  // namespace lisse::python
