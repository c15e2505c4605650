#include "machine/work_group.h"

#include <algorithm>

#include "base/failure.h"
#include "base/numbers.h"
#include "base/settings.h"
#include "watch/marks.h"
#include "watch/report.h"
#include "watch/trace.h"

namespace tw::sim {
namespace {

using State = Wave::State;

// Waves are large, so they are used again, with whatever their registers hold.
class WavePool {
 public:
  std::unique_ptr<Wave> take() {
    const std::scoped_lock lock(mutex_);
    if (waves_.empty()) {
      return std::make_unique<Wave>();
    }
    std::unique_ptr<Wave> wave = std::move(waves_.back());
    waves_.pop_back();
    return wave;
  }

  void release(std::unique_ptr<Wave> wave) {
    constexpr size_t most_kept = 1024;
    const std::scoped_lock lock(mutex_);
    if (waves_.size() < most_kept) {
      waves_.push_back(std::move(wave));
    }
  }

 private:
  std::mutex mutex_;
  std::vector<std::unique_ptr<Wave>> waves_;
};

WavePool& pool() {
  static WavePool& waves = *new WavePool;
  return waves;
}

[[gnu::noinline]] const Instruction* link_next(const Wave& wave) {
  const Instruction& last = *wave.current;
  const Instruction* next = &wave.group->dispatch.program.at(last.address + last.size);
  last.next.store(next, std::memory_order_release);
  return next;
}

inline void advance(Wave& wave) {
  wave.current = wave.next != nullptr ? wave.next : link_next(wave);
  wave.next = wave.current->next.load(std::memory_order_acquire);
}

}  // namespace

WorkGroup::WorkGroup(const Dispatch& launch)
    : dispatch(launch), is_checked(settings().check), is_counted(settings().stats) {
  constexpr uint32_t shared_granule = 512;
  usable_shared_bytes = round_up(launch.shared_bytes, is_checked ? 4 : shared_granule);
  shared.resize(usable_shared_bytes);
}

WorkGroup::~WorkGroup() {
  for (std::unique_ptr<Wave>& wave : waves_) {
    pool().release(std::move(wave));
  }
  if (is_counted) {
    add_statistics(dispatch.name, statistics);
  }
}

void WorkGroup::start(uint64_t new_number) {
  number = new_number;
  const bool is_traced = dispatch.is_traced && number == settings().trace_group;
  for (int axis = 0; axis < 3; ++axis) {
    const uint32_t full_size = dispatch.packet.group_size[axis];
    id[axis] = new_number % dispatch.group_counts[axis];
    new_number /= dispatch.group_counts[axis];
    size_[axis] = std::min(full_size, dispatch.packet.grid_size[axis] - id[axis] * full_size);
  }
  const int items = static_cast<int>(size_[0] * size_[1] * size_[2]);
  const int lanes = dispatch.lanes;
  wave_count_ = live_count_ = round_up(items, lanes) / lanes;
  arrived_count_ = barriers_passed_ = 0;
  statistics.waves += wave_count_;
  while (waves_.size() < wave_count_) {
    waves_.push_back(pool().take());
  }
  if (is_checked) {
    shadow.reset(usable_shared_bytes);
  }
  for (int index = 0; index < static_cast<int>(wave_count_); ++index) {
    Wave& wave = *waves_[index];
    wave.group = this;
    wave.index = index;
    wave.lanes = lanes;
    wave.all_lanes = low_bits<LaneMask>(lanes);
    wave.state = State::running;
    wave.current = wave.next = nullptr;
    wave.turn_left = turn_length;
    wave.spin = {};
    wave.has_marks = false;
    wave.is_traced = is_traced && index == settings().trace_wave;
    wave.scratch.resize(size_t{dispatch.private_bytes} * lanes);
    wave.scalars = {};
    wave.write({Bank::scalar, 2, reg::exec},
               low_bits<LaneMask>(std::min(items - index * lanes, lanes)));
    if (is_checked) {
      wave.waits = {};
    }
    try {
      initialize_registers(wave, static_cast<int>(wave_count_));
    } catch (const Stop& reason) {
      stop_kernel(wave, reason.what());
    }
  }
}

std::array<uint32_t, 3> WorkGroup::work_item(const Wave& wave, int lane) const {
  const uint32_t item = wave.index * wave.lanes + lane;
  if (size_[1] * size_[2] == 1) {
    return {item, 0, 0};
  }
  return {item % size_[0], item / size_[0] % size_[1], item / size_[0] / size_[1]};
}

void WorkGroup::run_watched(Wave& wave) {
  while (wave.state == State::running) {
    advance(wave);
    const Instruction& instruction = *wave.current;
    if (is_checked) {
      wave.waits.check(wave, instruction);
    }
    ++statistics.instructions[static_cast<int>(instruction.unit)];
    if (wave.has_marks) {
      execute_with_marks(wave, instruction);
    } else {
      instruction.execute(wave, instruction);
    }
    if (wave.is_traced) {
      trace(wave, instruction);
    }
  }
}

void WorkGroup::run_wave(Wave& wave) {
  try {
    if (is_checked || is_counted || wave.is_traced) {
      run_watched(wave);
    }
    while (wave.state == State::running) {
      advance(wave);
      wave.current->execute(wave, *wave.current);
    }
  } catch (const Stop& reason) {
    stop_kernel(wave, reason.what());
  }
  if (wave.state == State::paused) {
    wave.spin.note_end_of_turn(wave);
    wave.turn_left = turn_length;
  } else if (wave.state == State::ended) {
    --live_count_;
    release_if_complete();
  }
}

WorkGroup::Turn WorkGroup::run() {
  const std::span waves(waves_.data(), wave_count_);
  windows = {};
  for (bool has_run = true; has_run;) {
    has_run = false;
    for (const std::unique_ptr<Wave>& wave : waves) {
      if (wave->state == State::running) {
        run_wave(*wave);
        has_run = true;
      }
    }
  }
  if (live_count_ == 0) {
    return Turn::finished;
  }
  bool is_working = false;
  for (const std::unique_ptr<Wave>& wave : waves) {
    if (wave->state == State::paused) {
      wave->state = State::running;
      is_working |= !wave->spin.is_spinning();
    }
  }
  return is_working ? Turn::working : Turn::waiting;
}

const Wave& WorkGroup::waiting_wave() const {
  const auto last = waves_.begin() + static_cast<long>(wave_count_) - 1;
  return **std::find_if(waves_.begin(), last,
                        [](const auto& wave) { return wave->state == State::running; });
}

void WorkGroup::arrive(Wave& wave) {
  wave.awaited_barrier = barriers_passed_ + 1;
  last_arrived_ = &wave;
  ++arrived_count_;
  release_if_complete();
}

void WorkGroup::await_others(Wave& wave) const {
  if (barriers_passed_ < wave.awaited_barrier) {
    wave.state = State::at_barrier;
  }
}

// As on the hardware, waves that have ended are not waited for.
void WorkGroup::release_if_complete() {
  if (arrived_count_ == 0 || arrived_count_ < live_count_) {
    return;
  }
  if (is_checked) {
    if (arrived_count_ < wave_count_) {
      report(*last_arrived_, "barrier not reached by all waves",
             formatted("{} of {} ended without it", wave_count_ - arrived_count_, wave_count_));
    }
    shadow.pass_barrier();
  }
  arrived_count_ = 0;
  ++barriers_passed_;
  for (const std::unique_ptr<Wave>& wave : std::span(waves_.data(), wave_count_)) {
    if (wave->state == State::at_barrier) {
      wave->state = State::running;
    }
  }
}

}  // namespace tw::sim
