#include "cpu/walk.hpp"

#include "cpu/formats.hpp"

namespace tilery::cpu {

template <typename Number>
void Reader::read(int64_t count, Number* to) {
  with_format<Number>(dtype_, [&]<typename Format>(Format) {
    const std::byte* const data = data_;
    const int64_t stride = walk_.stride();
    walk_.runs(count, [=](int64_t done, int64_t position, int64_t length) {
      for (int64_t i = 0; i < length; ++i) {
        to[done + i] = element_at<Format>(data, position + i * stride);
      }
    });
  });
}

template void Reader::read(int64_t count, double* to);
template void Reader::read(int64_t count, int64_t* to);

template <typename Number>
void Writer::write(int64_t count, const Number* from) {
  with_format<Number>(made_.tensor.dtype, [&]<typename Format>(Format) {
    using Bits = typename Format::Bits;
    std::byte* const to = made_.bytes + written_ * sizeof(Bits);
    for (int64_t i = 0, end = count; i < end; ++i) {
      const Bits bits = Format::encode(from[i]);
      std::memcpy(to + i * sizeof bits, &bits, sizeof bits);
    }
  });
  written_ += count;
}

template void Writer::write(int64_t count, const double* from);
template void Writer::write(int64_t count, const int64_t* from);

}  // namespace tilery::cpu
