#include "runtime/job/job.h"

#include <unistd.h>

#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <future>
#include <thread>

#include "base/format.h"
#include "lisse/processes.h"
#include "runtime/job/cores.h"
#include "runtime/job/courier.h"
#include "runtime/thread_share.h"

namespace lisse {
namespace job {
namespace {

constexpr std::chrono::seconds kTimeToJoin{600};
// For a failed process's exit handlers.
constexpr std::chrono::seconds kTimeToExit{3};
// For the process that failed first to say why.
constexpr std::chrono::seconds kTimeToExplain{1};

// What the environment said when the library was loaded.
struct Launch {
  pid_t pid = getpid();
  int64_t index = 0, count = 1;
  bool is_mpirun = false;
  std::string library = "libmpi.so.40";
};

void at_exit(int status, void* /*unused*/);
int thread_share();

const Launch* read_launch() {
  auto* launch = new Launch;
  const char* setting = std::getenv("LISSE_MPI");
  if (setting != nullptr && std::string_view(setting) == "off") return launch;
  if (setting != nullptr && *setting != '\0') launch->library = setting;
  const auto take = [&](const char* count, const char* index) {
    if (number_in(count) == 0) return false;
    launch->count = number_in(count);
    launch->index = number_in(index);
    return true;
  };
  launch->is_mpirun = take("OMPI_COMM_WORLD_SIZE", "OMPI_COMM_WORLD_RANK");
  if (launch->is_mpirun) widen_default_binding();
  // Slurm's other counts are set in a batch script too, and in an interactive shell only one task runs the program.
  if (!launch->is_mpirun && !take("PMI_SIZE", "PMI_RANK") && number_in("SLURM_PTY_PORT") == 0) {
    take("SLURM_STEP_NUM_TASKS", "SLURM_PROCID");
  }
  if (launch->count > 1) {
    setenv("LISSE_MPI", "off", 1);  // a program that this one starts must not claim its place
    on_exit(at_exit, nullptr);
    set_thread_share(thread_share);
  }
  return launch;
}

const Launch& launch() {
  static const Launch* const read = read_launch();
  return *read;
}
[[maybe_unused]] const Launch& kReadAtLoad = launch();

void say(const std::string& text) {
  std::fflush(nullptr);
  std::fputs(fmt::format("lisse: process {} of {}, on {}, {}\n", launch().index, launch().count, own_seat().host, text)
                 .c_str(),
             stderr);
}

// For its lifetime, new threads leave signals such as Ctrl-C to the user's.
class SignalsBlocked {
 public:
  SignalsBlocked() {
    sigset_t blocked;
    sigemptyset(&blocked);
    for (const int signal : {SIGINT, SIGTERM}) sigaddset(&blocked, signal);
    pthread_sigmask(SIG_BLOCK, &blocked, &saved_);
  }
  SignalsBlocked(const SignalsBlocked&) = delete;
  SignalsBlocked& operator=(const SignalsBlocked&) = delete;
  ~SignalsBlocked() { pthread_sigmask(SIG_SETMASK, &saved_, nullptr); }

 private:
  sigset_t saved_{};
};

void before_finalize();

struct Membership {
  Mpi mpi{launch().library, before_finalize};
  int threads = 1;
  Courier* courier = nullptr;
  std::atomic<bool> is_abandoned{false};
};
std::atomic<Membership*> joined{nullptr};

Membership* join() {
  const SignalsBlocked blocked;
  std::promise<void> on_return;
  std::thread([returned = on_return.get_future()] {
    if (returned.wait_for(kTimeToJoin) == std::future_status::ready) return;
    say(fmt::format("has waited {} s for the others to load Lisse, and ends the job", kTimeToJoin.count()));
    _exit(1);
  }).detach();

  auto membership = std::make_unique<Membership>();
  const Mpi& mpi = membership->mpi;
  if (mpi.size() != launch().count) {
    throw ValueError(
        fmt::format("the launcher started {} processes, but Open MPI finds {}", launch().count, mpi.size()),
        {.hint = "use Open MPI's mpirun, or srun --mpi=pmix; LISSE_MPI=off runs each process alone"});
  }
  const Seat own = own_seat();
  std::vector<Seat> seats(mpi.size());
  mpi.all_gather(&own, sizeof own, seats.data());
  membership->threads = fair_thread_count(own, seats);
  membership->courier = new Courier(mpi);
  // Handlers run in reverse, and this one must come before any that MPI has just added.
  on_exit(at_exit, nullptr);
  return joined = membership.release();
}

// Null for a process that is alone. A child forked after the parent joined knows what that knew.
Membership* membership() {
  if (launch().count == 1 || joined != nullptr || getpid() != launch().pid) return joined;
  static Membership* const once = join();
  return once;
}

int thread_share() {
  const Membership* member = membership();
  return member == nullptr ? 1 : member->threads;
}

void before_finalize() {
  Membership* member = joined;
  if (member == nullptr) return;
  if (member->is_abandoned) member->mpi.abort(1);
  member->courier->leave();
}

void end_with_error(Membership* member, int status) {
  if (member == nullptr || !member->is_abandoned) say(fmt::format("exited with status {}, which ends the job", status));
  if (member == nullptr) return;
  if (const auto failure = member->courier->failure(); failure && failure->is_hearsay) {
    std::this_thread::sleep_for(kTimeToExplain);
  }
  // mpirun ends the job by itself, and lets the other exit handlers run. srun would wait.
  if (!launch().is_mpirun) member->mpi.abort(status);
}

void at_exit(int status, void* /*unused*/) {
  static bool has_run = false;
  if (getpid() != launch().pid || std::exchange(has_run, true)) return;
  if (status != 0) return end_with_error(joined, status);
  std::fflush(nullptr);
  try {
    // Even a process that never needed the others joins now, since they may be waiting for it.
    membership()->courier->leave();
    membership()->mpi.finalize();
  } catch (const std::exception&) {
    return;  // there is no job to leave, and whatever needed one has said why
  }
}

}  // namespace

Courier& courier() {
  if (getpid() == launch().pid) return *membership()->courier;
  throw ValueError(fmt::format("a forked child of process {} can't communicate with the others", process_index()),
                   {.hint = "it can compute on its local devices, and hand the results to its parent"});
}

void abandon(std::string_view reason) {
  Membership* member = joined;
  if (member == nullptr || getpid() != launch().pid || member->is_abandoned.exchange(true)) return;
  // What another process found isn't this one's fault.
  if (const auto failure = member->courier->failure(); !failure || !failure->is_hearsay) {
    say(fmt::format("ends the job with {}", reason));
  }
  std::thread([member] {
    std::this_thread::sleep_for(kTimeToExit);
    member->mpi.abort(1);
  }).detach();
}

int64_t number_in(const char* variable) {
  const char* text = std::getenv(variable);
  return text == nullptr ? 0 : std::max<int64_t>(std::strtoll(text, nullptr, 10), 0);
}

}  // namespace job

int64_t process_index() {
  const job::Membership* member = job::membership();
  return member == nullptr ? 0 : member->mpi.rank();
}

int64_t process_count() {
  const job::Membership* member = job::membership();
  return member == nullptr ? 1 : member->mpi.size();
}

}  // namespace lisse
