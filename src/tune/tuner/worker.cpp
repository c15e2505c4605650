#include "tune/tuner/worker.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cmath>
#include <csignal>
#include <cstring>
#include <memory>
#include <optional>

#include "core/error.h"
#include "os/process.h"

namespace tw::tune {
namespace {

// The parent counts time in its own naps, so that a suspended run does not look like a hung one.
constexpr int ticks_in_a_second = 50;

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

// Returns its wait status, or nothing if it was killed because `ticks_left` went down to 0.
std::optional<int> watch(pid_t child, std::atomic<int>& ticks_left) {
  for (bool is_hung = false;; usleep(1'000'000 / ticks_in_a_second)) {
    int status = 0;
    const pid_t ended = waitpid(child, &status, WNOHANG);
    require(ended >= 0, "wait for the worker");
    if (ended == child) {
      return is_hung ? std::nullopt : std::optional(status);
    }
    if (int left = ticks_left;
        left > 0 && ticks_left.compare_exchange_strong(left, left - 1) && left == 1) {
      is_hung = true;
      kill(child, SIGKILL);
    }
  }
}

// The child does not outlive this process.
pid_t start_child(const std::function<int()>& work) {
  std::fflush(nullptr);
  std::signal(SIGCHLD, SIG_DFL);
  const pid_t parent = getpid();
  const pid_t child = fork();
  require(child >= 0, "start a worker");
  if (child > 0) {
    return child;
  }
  const rlimit no_core_dump = {};
  setrlimit(RLIMIT_CORE, &no_core_dump);
  os::end_with_parent();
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

}  // namespace

struct Worker::UnderWay {
  std::atomic<int> ticks_left = 0;      // 0: there is no limit
  std::array<char, 1 << 16> line = {};  // the attempt's, or empty

  [[nodiscard]] bool is_idle() const { return line[0] == '\0'; }
  void share(const Attempt& attempt) {
    std::snprintf(line.data(), line.size(), "%s", attempt.line().c_str());
  }
};

Worker::Worker(const std::filesystem::path& the_folder, UnderWay& under_way, std::set<Name> tried)
    : folder(absolute(the_folder)),
      journal(folder),
      under_way_(under_way),
      tried_(std::move(tried)) {}

bool Worker::has_second_chance(const Attempt& attempt) const {
  return attempt.outcome != Outcome::passed && attempt.outcome != Outcome::wrong &&
         !tried_.contains({attempt.device, attempt.problem, attempt.kernel});
}

int Worker::supervise(const std::filesystem::path& folder,
                      const std::function<int(Worker&)>& work) {
  create_directories(folder);
  const auto held = lock(folder);
  void* page =
      mmap(nullptr, sizeof(UnderWay), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  require(page != MAP_FAILED, "share memory with a worker");
  const std::shared_ptr<void> mapping(page, [](void* memory) { munmap(memory, sizeof(UnderWay)); });
  std::set<Name> tried;
  while (true) {
    UnderWay& under_way = *new (page) UnderWay;
    const pid_t child = start_child([&] {
      Worker worker(folder, under_way, tried);
      return work(worker);
    });
    const std::optional<int> ended = watch(child, under_way.ticks_left);
    const int status = ended.value_or(0);
    if (!ended && under_way.is_idle()) {
      continue;  // the attempt finished just as its time ran out
    }
    if (under_way.is_idle() && WIFEXITED(status)) {
      return WEXITSTATUS(status);
    }
    if (under_way.is_idle() || was_stopped(status)) {
      fail(TW_ERROR_STOPPED, "the worker ended: {}; the same command resumes", ending(status));
    }
    Attempt lost = Attempt::parse(under_way.line.data());
    tried.emplace(lost.device, lost.problem, lost.kernel);
    if (!ended) {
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
  tried_.emplace(attempt.device, attempt.problem, attempt.kernel);
  return attempt;
}

bool Worker::survives(const Attempt& step, double limit_seconds, const std::function<void()>& run) {
  const auto& known = journal.attempts[{step.device, step.problem}];
  if (known.contains(step.kernel) && !has_second_chance(known.at(step.kernel))) {
    return false;
  }
  under_way_.share(step);
  under_way_.ticks_left =
      static_cast<int>(std::ceil(std::min(limit_seconds, 1e6) * ticks_in_a_second));
  const auto end = [](UnderWay* under_way) {
    under_way->ticks_left = 0;
    under_way->line[0] = '\0';
  };
  const std::unique_ptr<UnderWay, decltype(end)> until_return(&under_way_);
  try {
    run();
  } catch (const Error& error) {
    if (error.status() != TW_ERROR_DEVICE) {
      throw;
    }
    under_way_.share({step.device, step.problem, step.kernel, Outcome::crashed, 0, error.what()});
    leave(EXIT_FAILURE);
  }
  return true;
}

}  // namespace tw::tune
