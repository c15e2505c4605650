#include "cpu/team.h"

#include <algorithm>
#include <array>
#include <atomic>
#include <chrono>
#include <memory>
#include <thread>

#include "cpu/backend.h"
#include "os/process.h"

namespace tw::cpu {
namespace {

// Ops come in quick succession, and waking a sleeping thread costs more than a small one takes.
constexpr std::chrono::microseconds patience{100};

void wait_while(const std::atomic<int>& flag, int value) {
  const auto give_up = std::chrono::steady_clock::now() + patience;
  while (flag == value && std::chrono::steady_clock::now() < give_up) {
    std::this_thread::yield();
  }
  flag.wait(value);
}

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
      set_state(worker, busy);
    }
    work(0, size_);
    for (int worker = 1; worker < size_; ++worker) {
      wait_while(states_[worker], busy);
    }
    is_taken_ = false;
  }

 private:
  static constexpr int idle = 0;
  static constexpr int busy = 1;

  void set_state(int worker, int state) {
    states_[worker] = state;
    states_[worker].notify_all();
  }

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
      wait_while(states_[worker], idle);
      (*work_)(worker, size_);
      set_state(worker, idle);
    }
  }

  std::atomic<bool> is_taken_ = false;
  int helpers_ = 0;
  int size_ = 0;
  const TeamWork* work_ = nullptr;
  std::array<std::atomic<int>, max_thread_count> states_ = {};
};

constinit Team team;

// A child has none of its parent's threads.
[[maybe_unused]] const bool fork_watch = os::on_fork([] { std::construct_at(&team); });

}  // namespace

void run_on_team(int size, const TeamWork& work) {
  team.run(size, work);
}

}  // namespace tw::cpu
