#include "tune/operand.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <functional>
#include <numeric>

#include "common/arithmetic.h"
#include "core/device.h"
#include "core/error.h"
#include "cpu/backend.h"
#include "cpu/threads.h"
#include "tune/random.h"
#include "tune/text.h"

namespace tw::tune {
namespace {

constexpr int64_t guard_bytes = 1024;
constexpr size_t buffer_alignment = 256;

// The axes, counted from the last, in the order in which they lie in memory: innermost first.
std::vector<int> memory_order(int rank, const Layout& layout) {
  std::vector<int> order(rank);
  std::iota(order.begin(), order.end(), 0);
  if (layout.transposed && rank >= 2) {
    std::swap(order[0], order[1]);
  }
  if (layout.interleaved && rank >= 3) {
    std::swap(order[1], order[2]);
  }
  return order;
}

// Calls body(begin, end) on ranges that cover `count` items. Only a large job takes threads, since
// tests run side by side.
template <class Body>
void in_ranges(int64_t count, size_t bytes, const Body& body) {
  const int workers = bytes < (16U << 20) ? 1 : cpu::thread_count();
  cpu::parallel_for(workers, workers, [&](int64_t part, int /*worker*/) {
    body(count * part / workers, count * (part + 1) / workers);
  });
}

}  // namespace

double element_count(const Sizes& shape) {
  return std::accumulate(shape.begin(), shape.end(), 1.0, std::multiplies<double>{});
}

void require_room_for_operands(tw_device device, double bytes) {
  const auto require = [](tw_device holder, double needed) {
    const auto memory = static_cast<double>(describe(holder).memory_bytes);
    if (needed > memory) {
      fail(TW_ERROR_MEMORY, "the operands and their check take {}; {} has {} of memory",
           quantity_text(needed, "B"), device_name(holder), quantity_text(memory, "B"));
    }
  };
  require(device, bytes);
  require(cpu_device, device == cpu_device ? 2 * bytes : bytes);
}

Operand::Operand(tw_device device, DType dtype, Shape shape, const Layout& layout, int copies)
    : view_(dense_tensor(nullptr, dtype, device, shape)), copies_(copies) {
  lay_out(layout);
  copy_pitch_ = round_up(bytes_, buffer_alignment);
  device_ = allocate(device, copy_pitch_ * (copies - 1) + bytes_);
  host_ = allocate(cpu_device, bytes_);
  poison();
}

void Operand::lay_out(const Layout& layout) {
  const int64_t element_bytes = info(DType{view_.dtype}).size;
  const int64_t guard = layout.guarded ? guard_bytes / element_bytes : 0;
  lines_ = {.first = guard + layout.offset, .step = layout.step};
  origin_ = lines_.first;
  const std::vector<int> order = memory_order(view_.rank, layout);
  for (const int from_end : order) {
    const int axis = view_.rank - 1 - from_end;
    const bool repeated = (layout.repeated >> from_end & 1U) != 0;
    const int64_t size = repeated ? smaller<int64_t>(view_.shape[axis], 1) : view_.shape[axis];
    int64_t stride = lines_.step;
    if (from_end == order.front()) {
      lines_.length = size;
      lines_.pitch =
          round_up(size * lines_.step + layout.padding, divide_up(layout.alignment, element_bytes));
    } else {
      stride = lines_.count * lines_.pitch;
      lines_.count *= size;
    }
    if ((layout.reversed >> from_end & 1U) != 0 && size > 0) {
      origin_ += (size - 1) * stride;
      stride = -stride;
    }
    view_.strides[axis] = repeated ? 0 : stride;
  }
  lines_.count = lines_.length == 0 ? 0 : lines_.count;
  const int64_t last = (lines_.count - 1) * lines_.pitch + (lines_.length - 1) * lines_.step;
  bytes_ = (lines_.first + (lines_.count == 0 ? 1 : last + 1) + guard) * element_bytes;
}

tw_tensor Operand::view_of(std::byte* storage, tw_device device) const {
  tw_tensor view = view_;
  view.data = storage + origin_ * info(DType{view_.dtype}).size;
  view.device = device;
  return view;
}

tw_tensor Operand::on_host() const {
  return view_of(host_.get(), cpu_device);
}

tw_tensor Operand::on_device(int copy) const {
  return view_of(device_.get() + copy * copy_pitch_, view_.device);
}

template <class Draw>
void Operand::generate(uint64_t seed, Draw draw) {
  const bool is_pair = info(DType{view_.dtype}).kind == TypeKind::pair;
  with_any_type(is_pair ? DType::u8 : DType{view_.dtype}, [&]<class T>(T) {
    in_ranges(lines_.count, bytes_, [&](int64_t begin, int64_t end) {
      const Lines lines = lines_;  // local copies can stay in registers
      Random random(Random(seed).bits());
      random.skip(begin * lines.length);
      for (int64_t line = begin; line < end; ++line) {
        T* elements = reinterpret_cast<T*>(host_.get()) + lines.first + line * lines.pitch;
        for (int64_t index = 0; index < lines.length; ++index) {
          if constexpr (std::is_integral_v<T> && std::is_integral_v<decltype(draw(random))>) {
            elements[index * lines.step] = static_cast<T>(draw(random));
          } else {
            elements[index * lines.step] = narrow<T>(draw(random));
          }
        }
      }
    });
  });
}

void Operand::fill(Values values, uint64_t seed) {
  if (values == Values::small_integers) {
    generate(seed, [](Random& random) { return static_cast<int>(random.between(-2, 2)); });
  } else if (values == Values::positive) {
    generate(seed, [](Random& random) { return 0.25F + std::abs(random.normal()); });
  } else if (view_.dtype == TW_F64) {
    generate(seed, [](Random& random) { return random.normal() / 0.9999; });  // fills all its bits
  } else if (const TypeInfo& type = info(DType{view_.dtype});
             type.is_any_float() && type.kind != TypeKind::pair) {
    generate(seed, [](Random& random) { return random.normal(); });
  } else {
    generate(seed, [](Random& random) { return static_cast<int>(random.between(-128, 127)); });
  }
}

void Operand::fill(double value) {
  generate(0, [value](Random& /*random*/) { return value; });
}

std::byte Operand::poison_byte() const {
  const DType dtype{view_.dtype};
  if (dtype == DType::e4m3_fnuz || dtype == DType::e5m2_fnuz) {
    return std::byte{0x80};
  }
  return info(dtype).is_any_float() ? std::byte{0xff} : std::byte{0x7b};
}

void Operand::poison() {
  in_ranges(bytes_, bytes_, [this](int64_t begin, int64_t end) {
    std::fill(host_.get() + begin, host_.get() + end, poison_byte());
  });
}

void Operand::download() {
  copy_now(view_.device, host_.get(), device_.get(), bytes_);
}

void Operand::upload(const Operand& source) const {
  copy_now(view_.device, device_.get(), source.host_.get(), bytes_);
  for (int done = 1; done < copies_; done *= 2) {
    copy_now(view_.device, device_.get() + done * copy_pitch_, device_.get(),
             (smaller(done, copies_ - done) - 1) * copy_pitch_ + bytes_);
  }
}

bool Operand::device_holds(const Operand& source) const {
  const Buffer found = allocate(cpu_device, bytes_);
  copy_now(view_.device, found.get(), device_.get(), bytes_);
  return std::memcmp(found.get(), source.host_.get(), bytes_) == 0;
}

bool Operand::gaps_hold_poison() const {
  const int64_t element_bytes = info(DType{view_.dtype}).size;
  const auto is_poison = [poison = poison_byte()](std::byte byte) { return byte == poison; };
  const int64_t run = lines_.step == 1 ? lines_.length : 1;  // elements with no gap between them
  const std::byte* storage = host_.get();
  const std::byte* gap = storage;
  for (int64_t line = 0; line < lines_.count; ++line) {
    for (int64_t index = 0; index < lines_.length; index += run) {
      const int64_t position = lines_.first + line * lines_.pitch + index * lines_.step;
      if (!std::all_of(gap, storage + position * element_bytes, is_poison)) {
        return false;
      }
      gap = storage + (position + run) * element_bytes;
    }
  }
  return std::all_of(gap, storage + bytes_, is_poison);
}

}  // namespace tw::tune
