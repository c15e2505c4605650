// Each thread takes work-groups one at a time. A group that is not done after its turn stays
// resident while the thread starts another, so groups may wait for each other as they can on a GPU.
#include "machine/dispatch.h"

#include <sched.h>

#include <algorithm>
#include <list>
#include <thread>

#include "base/failure.h"
#include "base/numbers.h"
#include "base/settings.h"
#include "machine/events.h"
#include "machine/work_group.h"
#include "watch/report.h"

namespace tw::sim {
namespace {

// When any kernel last did more than wait.
std::atomic<uint64_t> last_progress = 0;

int core_count() {
  cpu_set_t cores;
  return sched_getaffinity(0, sizeof(cores), &cores) == 0 ? CPU_COUNT(&cores) : 1;
}

class Scheduler {
 public:
  explicit Scheduler(const Dispatch& dispatch)
      : dispatch_(dispatch),
        count_(uint64_t{dispatch.group_counts[0]} * dispatch.group_counts[1] *
               dispatch.group_counts[2]) {
    const auto [x, y, z] = dispatch.packet.group_size;
    const int by_waves =
        32 * dispatch.lanes / static_cast<int>(round_up(x * y * z, dispatch.lanes));
    const int by_shared = settings().target.shared_bytes / std::max(dispatch.shared_bytes, 1U);
    free_places_ = settings().compute_units * std::max(std::min(by_waves, by_shared), 1);
  }

  // Each thread starts the next while groups are left, so a short kernel starts few.
  void run(int threads) {
    std::jthread helper;
    if (threads > 1 && next_ + 1 < count_) {
      helper = std::jthread([this, threads] { run(threads - 1); });
    }
    work();
  }

 private:
  using Groups = std::list<WorkGroup>;

  // Moves a spare group to the front of the resident ones, if there is work and room for it.
  bool admit(Groups& resident, Groups& spare) {
    const uint64_t index = --free_places_ >= 0 ? next_++ : count_;
    if (index >= count_) {
      ++free_places_;
      return false;
    }
    if (spare.empty()) {
      spare.emplace_back(dispatch_);
    }
    resident.splice(resident.begin(), spare, spare.begin());
    resident.front().start(index);
    return true;
  }

  void work() {
    Groups resident;
    Groups spare;
    size_t idle_turns = 0;
    while (admit(resident, spare) || !resident.empty()) {
      const WorkGroup::Turn turn = resident.front().run();
      const bool is_done = turn == WorkGroup::Turn::finished;
      Groups& to = is_done ? spare : resident;
      to.splice(to.end(), resident, resident.begin());
      free_places_ += is_done ? 1 : 0;
      if (turn != WorkGroup::Turn::waiting) {
        idle_turns = 0;
        last_progress.store(nanoseconds(), std::memory_order_relaxed);
      } else if (++idle_turns > resident.size()) {
        idle_turns = 0;
        pause(resident.back());
      }
    }
  }

  // All this thread's groups wait. The host or another queue may yet release them.
  static void pause(const WorkGroup& group) {
    const uint64_t since = last_progress;
    if (static_cast<double>(nanoseconds() - since) > 1e9 * settings().patience) {
      stop_kernel(group.waiting_wave(),
                  formatted("deadlock: for {} s, every running wave has only waited (--patience "
                            "sets that time)",
                            settings().patience));
    }
    std::this_thread::sleep_for(std::chrono::microseconds(200));
  }

  const Dispatch& dispatch_;
  uint64_t count_;
  std::atomic<uint64_t> next_ = 0;
  std::atomic<int> free_places_;
};

// Only the first launch with that name is traced.
bool claim_trace(const std::string& name) {
  static std::atomic_flag is_taken;
  const std::string& wanted = settings().trace;
  return !wanted.empty() && name.find(wanted) != std::string::npos && !is_taken.test_and_set();
}

void check_sizes(const Dispatch& dispatch) {
  constexpr uint64_t most_items = 1024;
  constexpr uint32_t most_private_bytes = 1 << 20;
  const auto [x, y, z] = dispatch.packet.group_size;
  if (uint64_t{x} * y * z - 1 >= most_items ||
      dispatch.shared_bytes > static_cast<uint32_t>(settings().target.shared_bytes) ||
      dispatch.private_bytes > most_private_bytes) {
    end_process(formatted(
        "{} cannot start with work-groups of {} x {} x {}, {} bytes of LDS and {} of scratch",
        dispatch.name, x, y, z, dispatch.shared_bytes, dispatch.private_bytes));
  }
}

const Symbol* find_kernel(const CodeObject& code, uint64_t address) {
  for (const Symbol& symbol : code.symbols()) {
    if (symbol.address == address && symbol.is_kernel()) {
      return &symbol;
    }
  }
  return nullptr;
}

}  // namespace

void run_kernel(const DispatchPacket& packet, uint64_t queue, uint64_t id) {
  CodeObject* code = memory::find(packet.kernel).value_or(Region{}).code;
  const Symbol* symbol = code == nullptr ? nullptr : find_kernel(*code, packet.kernel);
  if (symbol == nullptr) {
    end_process(formatted("a launch names a kernel at {:#x}, where there is none", packet.kernel));
  }
  const auto& descriptor = *reinterpret_cast<const KernelDescriptor*>(packet.kernel);
  const int lanes = has_bit(descriptor.properties, 10) ? 32 : 64;
  const std::string name = symbol->name.substr(0, symbol->name.rfind('.'));
  std::array<uint32_t, 3> counts = {};
  for (int axis = 0; axis < 3; ++axis) {
    const uint64_t size = std::max<uint64_t>(packet.group_size[axis], 1);
    counts[axis] = round_up(packet.grid_size[axis], size) / size;
  }
  const Dispatch dispatch = {
      .packet = packet,
      .queue = queue,
      .id = id,
      .descriptor = descriptor,
      .code = *code,
      .program = code->program(lanes),
      .name = name,
      .lanes = lanes,
      .group_counts = counts,
      .shared_bytes = std::max(packet.shared_bytes, descriptor.shared_bytes),
      .private_bytes = std::max(packet.private_bytes, descriptor.private_bytes),
      .is_traced = claim_trace(name)};
  check_sizes(dispatch);
  if (settings().stats) {
    add_statistics(name, {.launches = 1});
  }
  static const int cores = core_count();
  last_progress = nanoseconds();
  Scheduler(dispatch).run(cores);
}

}  // namespace tw::sim
