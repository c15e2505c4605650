// Queues of packets. Each has a thread, which runs its packets one after another.
#include <algorithm>
#include <bit>
#include <cfenv>
#include <thread>

#include "base/failure.h"
#include "hsa/signal.h"
#include "machine/dispatch.h"
#include "machine/events.h"
#include "machine/memory.h"
#include "machine/wave.h"

namespace tw::sim::hsa {
namespace {

enum PacketType : uint8_t { vendor = 0, invalid = 1, launch = 2, barrier_and = 3, barrier_or = 5 };

struct BarrierPacket {
  uint64_t header;
  std::array<Signal*, 5> dependencies;
  uint64_t reserved;
  Signal* completion;
};

// AMD's own packet, which waits for some bits of a signal.
struct ValuePacket {
  static constexpr uint8_t own_format = 2;

  uint16_t header;
  uint8_t format;
  Signal* signal;
  int64_t reference;
  int64_t mask;
  Condition condition;
  uint64_t reserved[2];
  Signal* completion;
};

// Programs and kernels read this up to the read index, so that much is AMD's layout.
struct Queue {
  uint32_t type;
  uint32_t features;
  DispatchPacket* packets;
  Signal* doorbell;
  uint64_t size;
  uint64_t id;
  uint32_t reserved[4] = {};
  std::atomic<uint64_t> write_index = 0;
  uint32_t shared_base = shared_aperture;
  uint32_t private_base = private_aperture;
  uint32_t more_reserved[14] = {};
  std::atomic<uint64_t> read_index = 0;
  uint32_t last_reserved[30] = {};

  std::atomic<bool> is_closing = false;
  std::thread thread = {};
};

void wait_for_packet(const DispatchPacket& packet, uint8_t type) {
  const auto barrier = std::bit_cast<BarrierPacket>(packet);
  const auto value = std::bit_cast<ValuePacket>(packet);
  if (type == barrier_and) {
    perform(barrier.dependencies, nullptr, [] {});
  } else if (type == barrier_or) {
    await([&] {
      return std::ranges::any_of(barrier.dependencies, [](const Signal* signal) {
        return signal != nullptr && signal->value == 0;
      });
    });
  } else if (type == vendor && value.format == ValuePacket::own_format) {
    await([&] {
      return value.signal == nullptr ||
             holds(value.condition, value.signal->value & value.mask, value.reference);
    });
  } else if (type != launch) {
    end_process(formatted("packets of type {}, format {}, are not simulated", type, value.format));
  }
}

void serve(Queue& queue) {
  // A thread starts with its parent's rounding, and may flush subnormals as that does.
  std::fesetenv(FE_DFL_ENV);
  for (;;) {
    const uint64_t index = queue.read_index;
    DispatchPacket& packet = queue.packets[index % queue.size];
    const std::atomic_ref header(packet.header);
    const auto type = [&] { return static_cast<uint8_t>(header.load()); };
    await([&] { return queue.is_closing || (type() != invalid && index < queue.write_index); });
    if (queue.is_closing) {
      return;
    }
    wait_for_packet(packet, type());
    perform({}, reinterpret_cast<Signal*>(packet.completion_signal), [&] {
      if (type() == launch) {
        run_kernel(packet, reinterpret_cast<uint64_t>(&queue), index);
      }
      header = invalid;
      ++queue.read_index;
    });
  }
}

}  // namespace

TW_HSA Status hsa_queue_create(Agent /*agent*/, uint32_t size, uint32_t type, void* /*on_error*/,
                               void* /*user*/, uint32_t /*private_bytes*/,
                               uint32_t /*shared_bytes*/, void** result) {
  static std::atomic<uint64_t> next_id = 0;
  if (!std::has_single_bit(size)) {
    return Status::invalid_argument;
  }
  auto* block =
      static_cast<char*>(memory::allocate({.bytes = page_bytes + size * sizeof(DispatchPacket)}));
  if (block == nullptr) {
    return Status::out_of_resources;
  }
  auto* packets = reinterpret_cast<DispatchPacket*>(block + page_bytes);
  for (DispatchPacket& packet : std::span(packets, size)) {
    packet.header = invalid;
  }
  auto* queue = new (block) Queue{type, 1, packets, create_signal(0), size, next_id++};
  queue->thread = std::thread(serve, std::ref(*queue));
  *result = queue;
  return Status::success;
}

TW_HSA Status hsa_queue_destroy(void* handle) {
  auto* queue = static_cast<Queue*>(handle);
  queue->is_closing = true;
  announce_event();
  queue->thread.join();
  destroy_signal(queue->doorbell);
  queue->~Queue();
  memory::release(handle);
  return Status::success;
}

TW_HSA uint64_t hsa_queue_add_write_index_screlease(void* queue, uint64_t count) {
  return static_cast<Queue*>(queue)->write_index.fetch_add(count);
}

TW_HSA uint64_t hsa_queue_load_write_index_relaxed(void* queue) {
  return static_cast<Queue*>(queue)->write_index;
}

TW_HSA uint64_t hsa_queue_load_read_index_relaxed(void* queue) {
  return static_cast<Queue*>(queue)->read_index;
}

TW_HSA uint64_t hsa_queue_load_read_index_scacquire(void* queue) {
  return hsa_queue_load_read_index_relaxed(queue);
}

}  // namespace tw::sim::hsa
