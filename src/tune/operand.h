// A tensor made up for a test or a timing: on a device, with a twin in host memory.
//
// Every byte around and between its elements holds poison, which is NaN in a float type. A stray
// read then spoils the result, and a stray write or a missing one can be seen afterwards.
#pragma once

#include <string>
#include <vector>

#include "core/tensor.h"
#include "tune/resources.h"

namespace tw::tune {

using Sizes = std::vector<int64_t>;

// A real number, so that sizes which a user typed cannot wrap it.
double element_count(const Sizes& shape);

// Axes as bits of a mask, counted from the last.
inline constexpr unsigned columns = 1;
inline constexpr unsigned rows = 2;
inline constexpr unsigned batches = 0xfc;

// How elements lie in memory. A line is a run of them along the axis that lies innermost.
struct Layout {
  bool transposed = false;   // the last two axes change places
  bool interleaved = false;  // the two before the last do, as heads and positions do in attention
  int64_t step = 1;          // elements from one to the next in a line
  int64_t padding = 0;       // unused elements after each line
  int64_t alignment = 1;     // more padding makes lines a multiple of this many bytes apart
  int64_t offset = 0;        // elements from a 256-byte boundary to the first line
  unsigned reversed = 0;     // axes with a negative stride
  unsigned repeated = 0;     // axes with a stride of 0
  bool guarded = true;       // without guard zones, a memory checker sees any access past the ends
};

enum class Values {
  normal,          // floats of deviation 1; integers from -128 to 127
  small_integers,  // -2 to 2, whose sums are exact in any order
  positive,        // from 1/4 to about 4, as scales are
};

// Fails if operands of this many bytes cannot fit, where trying would get the process killed.
void require_room_for_operands(tw_device device, double bytes);

class Operand {
 public:
  // It starts as poison on the host. A timing asks for several copies on the device.
  Operand(tw_device device, DType dtype, Shape shape, const Layout& layout = {}, int copies = 1);

  [[nodiscard]] tw_tensor on_host() const;
  [[nodiscard]] tw_tensor on_device(int copy = 0) const;

  // These change the host's twin.
  void fill(Values values, uint64_t seed);
  void fill(double value);
  void poison();
  void download();

  // Sets every copy on the device to the host's twin, or to that of an operand of the same form.
  void upload() const { upload(*this); }
  void upload(const Operand& source) const;

  // Whether the first copy on the device has the very bytes of such a twin, gaps included.
  [[nodiscard]] bool matches_device() const { return device_holds(*this); }
  [[nodiscard]] bool device_holds(const Operand& source) const;

  // Whether all bytes of the host's twin that are no element still hold poison.
  [[nodiscard]] bool gaps_hold_poison() const;

  // The byte that poison consists of.
  [[nodiscard]] std::byte poison_byte() const;

 private:
  // Where the elements are, counted in elements from the start of the storage.
  struct Lines {
    int64_t first = 0;
    int64_t count = 1;
    int64_t pitch = 1;
    int64_t length = 1;
    int64_t step = 1;
  };

  void lay_out(const Layout& layout);
  [[nodiscard]] tw_tensor view_of(std::byte* storage, tw_device device) const;

  // Sets each element to draw(random), which takes one number from it at the most.
  template <class Draw>
  void generate(uint64_t seed, Draw draw);

  tw_tensor view_;
  Lines lines_;
  int64_t origin_ = 0;  // of element [0, ..., 0]
  size_t bytes_ = 0;
  size_t copy_pitch_ = 0;
  int copies_;
  Buffer host_;
  Buffer device_;
};

}  // namespace tw::tune
