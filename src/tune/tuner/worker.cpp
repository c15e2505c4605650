#include "tune/tuner/worker.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <csignal>
#include <cstring>
#include <memory>

#include "core/error.h"
#include "os/process.h"

namespace tw::tune {
namespace {

constexpr size_t shared_bytes = 1U << 16;

void require(bool has_worked, std::string_view action) {
  if (!has_worked) {
    fail(TW_ERROR_FILE, "cannot {}: {}", action, std::strerror(errno));
  }
}

auto lock(const std::filesystem::path& folder) {
  const auto unlock = [](const int* descriptor) {
    close(*descriptor);
    delete descriptor;
  };
  std::unique_ptr<int, decltype(unlock)> held(new int(open(folder.c_str(), O_RDONLY | O_CLOEXEC)));
  require(*held >= 0, "open " + folder.string());
  // A killed run's child may take a moment to let go.
  for (int tries = 0; flock(*held, LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK; ++tries) {
    if (tries == 20) {
      fail(TW_ERROR_FILE, "{} is in use by another tune or rebuild", folder.string());
    }
    usleep(100'000);
  }
  return held;
}

[[noreturn]] void leave(int status) {
  std::fflush(nullptr);
  _exit(status);
}

// Returns its wait status. It does not outlive this process.
int run_in_child(const std::function<int()>& work) {
  std::fflush(nullptr);
  std::signal(SIGCHLD, SIG_DFL);
  const pid_t parent = getpid();
  const pid_t child = fork();
  require(child >= 0, "start a worker");
  if (child > 0) {
    int status = 0;
    require(waitpid(child, &status, 0) == child, "wait for the worker");
    return status;
  }
  const rlimit no_core_dump = {};
  setrlimit(RLIMIT_CORE, &no_core_dump);
  os::end_with_parent();
  std::signal(SIGALRM, SIG_DFL);
  try {
    leave(getppid() == parent ? work() : EXIT_FAILURE);
  } catch (const std::exception& error) {
    fmt::print(stderr, "tilewright: {}\n", error.what());
    leave(EXIT_FAILURE);
  }
}

// The signals that people and batch systems send are not a kernel's fault.
bool was_stopped(int status) {
  constexpr std::array signals = {SIGKILL, SIGTERM, SIGINT, SIGHUP, SIGQUIT, SIGPIPE};
  return WIFSIGNALED(status) && std::ranges::count(signals, WTERMSIG(status)) > 0;
}

std::string ending(int status) {
  return WIFSIGNALED(status) ? strsignal(WTERMSIG(status))
                             : fmt::format("exit status {}", WEXITSTATUS(status));
}

void share(const Attempt& attempt, std::span<char> memory) {
  std::snprintf(memory.data(), memory.size(), "%s", attempt.line().c_str());
}

}  // namespace

Worker::Worker(const std::filesystem::path& the_folder, std::span<char> under_way)
    : folder(absolute(the_folder)), journal(folder), under_way_(under_way) {}

int Worker::supervise(const std::filesystem::path& folder,
                      const std::function<int(Worker&)>& work) {
  create_directories(folder);
  const auto held = lock(folder);
  void* page =
      mmap(nullptr, shared_bytes, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  require(page != MAP_FAILED, "share memory with a worker");
  const std::shared_ptr<char> under_way(static_cast<char*>(page),
                                        [](char* memory) { munmap(memory, shared_bytes); });
  while (true) {
    *under_way = '\0';
    const int status = run_in_child([&] {
      Worker worker(folder, {under_way.get(), shared_bytes});
      return work(worker);
    });
    if (*under_way == '\0' && WIFEXITED(status)) {
      return WEXITSTATUS(status);
    }
    if (*under_way == '\0' || was_stopped(status)) {
      fail(TW_ERROR_STOPPED, "the worker ended: {}; the same command resumes", ending(status));
    }
    Attempt lost = Attempt::parse(under_way.get());
    if (WIFSIGNALED(status) && WTERMSIG(status) == SIGALRM) {
      lost.outcome = Outcome::hung;
      lost.detail = "it ran past the time limit";
    } else if (lost.outcome == Outcome::passed) {
      lost.outcome = Outcome::crashed;
      lost.detail = ending(status);
    }
    Journal(folder).add(lost);
  }
}

Attempt Worker::attempt(Attempt attempt, double limit_seconds,
                        const std::function<void(Attempt&)>& run) {
  try {
    if (!survives(attempt, limit_seconds, [&] { run(attempt); })) {
      return journal.attempts[{attempt.device, attempt.problem}].at(attempt.kernel);
    }
  } catch (const Error& error) {
    const bool declines = error.status() == TW_ERROR_ARGUMENT || error.status() == TW_ERROR_MEMORY;
    attempt.outcome = declines ? Outcome::refused : Outcome::crashed;
    attempt.detail = error.what();
  }
  journal.add(attempt);
  return attempt;
}

bool Worker::survives(const Attempt& step, double limit_seconds, const std::function<void()>& run) {
  if (journal.attempts[{step.device, step.problem}].contains(step.kernel)) {
    return false;
  }
  share(step, under_way_);
  alarm(static_cast<unsigned>(std::ceil(std::min(limit_seconds, 1e6))));
  const auto end = [](char* line) {
    alarm(0);
    *line = '\0';
  };
  const std::unique_ptr<char, decltype(end)> until_return(under_way_.data());
  try {
    run();
  } catch (const Error& error) {
    if (error.status() != TW_ERROR_DEVICE) {
      throw;
    }
    share({step.device, step.problem, step.kernel, Outcome::crashed, 0, error.what()}, under_way_);
    leave(EXIT_FAILURE);
  }
  return true;
}

}  // namespace tw::tune
