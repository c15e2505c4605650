#include "api/matmul_complex.h"

#include "api/operands.h"

namespace tw::api {
namespace {

// The real (0) or imaginary (1) parts of a tensor, if there is one.
class Part {
 public:
  Part(const tw_tensor* tensor, int which) {
    if (tensor == nullptr) {
      return;
    }
    tw_tensor& view = view_.emplace(*tensor);
    view.dtype = tensor->dtype == TW_COMPLEX_F32 ? TW_F32 : TW_F64;
    if (view.data != nullptr) {
      view.data = static_cast<char*>(view.data) + which * tw_dtype_size(view.dtype);
    }
    for (int axis = 0; axis < view.rank; ++axis) {
      view.strides[axis] = view.shape[axis] > 1 ? 2 * view.strides[axis] : 0;
    }
  }

  [[nodiscard]] const tw_tensor* get() const { return view_ ? &*view_ : nullptr; }

 private:
  std::optional<tw_tensor> view_;
};

// The real products check all the rest.
void check_types_and_overlap(const Product& product) {
  const tw_matmul_args& args = product.args;
  Operands operands(product.a.device());
  const auto add = [&](const tw_tensor* view, const char* name) {
    operands.add(view, name).require_type(product.a.dtype());
  };
  add(args.a, "a");
  add(args.b, "b");
  if (args.bias != nullptr) {
    add(args.bias, "bias");
  }
  std::optional<Tensor> c;
  if (args.c != nullptr) {
    c = operands.add(args.c, "c");
    c->require_type(product.a.dtype());
  }
  operands.add(args.out, "out", Access::write, c ? &*c : nullptr).require_type(product.a.dtype());
}

}  // namespace

void complex_matmul(const Product& product,
                    const std::function<void(const tw_matmul_args&)>& real_matmul) {
  check_types_and_overlap(product);
  const tw_matmul_args& args = product.args;
  const auto sign = [](bool is_negative) { return is_negative ? -1.0 : 1.0; };
  for (const int of_out : {0, 1}) {
    // The second product adds to what the first has left in out.
    for (const int of_a : {0, 1}) {
      const int of_b = of_a ^ of_out;
      const Part a(args.a, of_a);
      const Part b(args.b, of_b);
      const Part out(args.out, of_out);
      const Part c(of_a == 0 ? args.c : args.out, of_out);
      const Part bias(of_a == 0 ? args.bias : nullptr, of_out);
      tw_matmul_args real = tw_default_matmul_args(a.get(), b.get(), out.get());
      real.c = c.get();
      real.bias = bias.get();
      real.alpha = args.alpha * sign(of_a * of_b == 1) * sign(of_a == 1 && args.conjugates_a != 0) *
                   sign(of_b == 1 && args.conjugates_b != 0);
      real.beta = of_a == 0 ? args.beta : 1;
      real.precision = args.precision;
      real_matmul(real);
    }
  }
}

}  // namespace tw::api
