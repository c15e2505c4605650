// The waves of one work-group and their LDS. They take turns on one thread.
#pragma once

#include <array>
#include <memory>
#include <vector>

#include "machine/dispatch.h"
#include "machine/memory.h"
#include "machine/wave.h"
#include "watch/shared_shadow.h"
#include "watch/statistics.h"

namespace tw::sim {

// The part of a region that a kernel may use.
struct Window {
  uint64_t begin = 0;
  uint64_t bytes = 0;
  uint8_t* written = nullptr;
};

class WorkGroup {
 public:
  enum class Turn : uint8_t { finished, working, waiting };

  static constexpr int turn_length = 1 << 12;  // backward branches of each wave

  explicit WorkGroup(const Dispatch& launch);
  WorkGroup(const WorkGroup&) = delete;
  WorkGroup& operator=(const WorkGroup&) = delete;
  ~WorkGroup();

  // Becomes the launch's group with this linear number.
  void start(uint64_t new_number);
  Turn run();

  // The two halves of a barrier.
  void arrive(Wave& wave);
  void await_others(Wave& wave) const;

  [[nodiscard]] const Wave& waiting_wave() const;
  [[nodiscard]] std::array<uint32_t, 3> work_item(const Wave& wave, int lane) const;

  const Dispatch& dispatch;
  uint64_t number = 0;
  std::array<uint32_t, 3> id = {};
  std::vector<char> shared;
  uint32_t usable_shared_bytes;

  // Those last used. They are forgotten after each turn, as the host may free memory.
  std::array<Window, 8> windows;
  unsigned next_window = 0;

  bool is_checked;
  bool is_counted;
  SharedShadow shadow;
  Statistics statistics;

 private:
  void run_wave(Wave& wave);
  void run_watched(Wave& wave);
  void release_if_complete();

  std::array<uint32_t, 3> size_ = {};  // smaller at the grid's edge
  std::vector<std::unique_ptr<Wave>> waves_;
  size_t wave_count_ = 0;
  size_t live_count_ = 0;
  size_t arrived_count_ = 0;
  const Wave* last_arrived_ = nullptr;
  uint64_t barriers_passed_ = 0;
};

// Sets the registers that a kernel's descriptor asks for.
void initialize_registers(Wave& wave, int wave_count);

}  // namespace tw::sim
