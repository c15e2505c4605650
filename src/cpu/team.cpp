#include "cpu/team.h"

#include <algorithm>
#include <array>
#include <atomic>
#include <chrono>
#include <condition_variable>
#include <memory>
#include <mutex>
#include <thread>

#include "cpu/backend.h"
#include "os/process.h"

namespace tw::cpu {
namespace {

// Ops come in quick succession, and waking a sleeping thread costs more than a small one takes.
constexpr std::chrono::microseconds patience{100};

// Not std::atomic's own wait: where the system has no futex, libstdc++ 12's can miss its signal.
class State {
 public:
  void set(int value) {
    const std::lock_guard lock(mutex_);
    value_ = value;
    changed_.notify_all();
  }

  void wait_while(int value) {
    const auto give_up = std::chrono::steady_clock::now() + patience;
    while (value_ == value) {
      if (std::chrono::steady_clock::now() < give_up) {
        std::this_thread::yield();
      } else {
        std::unique_lock lock(mutex_);
        changed_.wait(lock, [&] { return value_ != value; });
      }
    }
  }

 private:
  std::atomic<int> value_ = 0;
  std::mutex mutex_;
  std::condition_variable changed_;
};

// Its threads are detached, and sleep until the process ends.
class Team {
 public:
  void run(int size, const TeamWork& work) {
    if (is_taken_.exchange(true)) {
      work(0, 1);
      return;
    }
    recruit(size);
    work_ = &work;
    size_ = std::min(size, helpers_ + 1);
    for (int worker = 1; worker < size_; ++worker) {
      states_[worker].set(busy);
    }
    work(0, size_);
    for (int worker = 1; worker < size_; ++worker) {
      states_[worker].wait_while(busy);
    }
    is_taken_ = false;
  }

 private:
  static constexpr int idle = 0;
  static constexpr int busy = 1;

  void recruit(int size) {
    try {
      for (; helpers_ + 1 < std::min(size, max_thread_count); ++helpers_) {
        std::thread([this, worker = helpers_ + 1] { serve(worker); }).detach();
      }
    } catch (const std::exception&) {
      return;  // those that did start share the work
    }
  }

  [[noreturn]] void serve(int worker) {
    while (true) {
      states_[worker].wait_while(idle);
      (*work_)(worker, size_);
      states_[worker].set(idle);
    }
  }

  std::atomic<bool> is_taken_ = false;
  int helpers_ = 0;
  int size_ = 0;
  const TeamWork* work_ = nullptr;
  std::array<State, max_thread_count> states_;
};

// Never destroyed, as its threads are still waiting when the process ends.
Team* team() {
  static Team* const only = new Team;
  return only;
}

// A child has none of its parent's threads. The team is made now, so that no fork finds it half
// made.
[[maybe_unused]] const bool fork_watch =
    team() != nullptr && os::on_fork([] { std::construct_at(team()); });

}  // namespace

void run_on_team(int size, const TeamWork& work) {
  team()->run(size, work);
}

}  // namespace tw::cpu
