// The executable's file format, which docs/formats.md describes.
#include <fmt/core.h>

#include <bit>
#include <concepts>
#include <cstring>
#include <type_traits>

#include "tilery/arch/error.hpp"
#include "tilery/arch/files.hpp"
#include "tilery/compiler/executable.hpp"

namespace tilery {
namespace {

static_assert(std::endian::native == std::endian::little);

constexpr std::string_view kMagic = "\x89TILERYX";

// Follows the magic.
struct Header {
  uint32_t format_version = Executable::kFormatVersion;
  uint32_t isa_version = arch::kIsaVersion;
  uint64_t body_bytes = 0;
  uint64_t checksum = 0;
};
constexpr size_t kBodyOffset = kMagic.size() + sizeof(Header);

// 64-bit FNV-1a.
uint64_t checksum(std::string_view bytes) {
  uint64_t hash = 0xcbf29ce484222325;
  for (const unsigned char byte : bytes) hash = (hash ^ byte) * 0x100000001b3;
  return hash;
}

// Version 3 said where the later iterations of a long loop lay. They run as well without that.
struct WrittenOut {
  int64_t kernel = 0;
  std::vector<int64_t> first_word;
};

// The order of each structure's members in the file, for writing and reading alike.
template <class Archive, class T>
void members(Archive& archive, T& it) {
  using Plain = std::remove_const_t<T>;
  const auto each = [&](auto&... member) { (archive.visit(member), ...); };
  if constexpr (std::same_as<Plain, Executable::Tensor>) {
    each(it.name, it.type.dtype, it.type.shape, it.is_weight, it.is_updated);
    if (archive.version >= 5) {
      each(it.placement, it.stands_for);
    } else if constexpr (!std::is_const_v<T>) {
      it.placement = archive.ring_placement();
    }
    each(it.needed_bytes);
    if (archive.version >= 2) each(it.masks);
  } else if constexpr (std::same_as<Plain, Placement>) {
    each(it.first_chip, it.chips, it.splits);
  } else if constexpr (std::same_as<Plain, Split>) {
    each(it.ways, it.stride, it.units, it.block);
  } else if constexpr (std::same_as<Plain, Plan>) {
    each(it.tp, it.dp, it.ep, it.pp, it.cp, it.idle, it.kv_copies, it.microbatches);
  } else if constexpr (std::same_as<Plain, PlanCost>) {
    each(it.plan, it.predicted, it.simulated);
  } else if constexpr (std::same_as<Plain, Executable::Kernel>) {
    each(it.name, it.source, it.mapping, it.flops, it.first_word, it.is_repeated);
    if (archive.version >= 2) each(it.dataflow, it.max_macs, it.overflow_cause);
    if (archive.version >= 3) each(it.segments, it.matrices, it.matrix_bytes, it.is_looped);
    if (archive.version >= 4) each(it.shares_code);
  } else if constexpr (std::same_as<Plain, Segments>) {
    each(it.rows, it.groups, it.block, it.choices);
    if (archive.version >= 5) each(it.all_groups, it.parts);
  } else if constexpr (std::same_as<Plain, WrittenOut>) {
    each(it.kernel, it.first_word);
  } else if constexpr (std::same_as<Plain, Executable::Dataflow>) {
    each(it.reads, it.writes, it.steering, it.steered_by);
  } else if constexpr (std::same_as<Plain, Executable::Code>) {
    each(it.cores, it.kernels);
    if (std::vector<WrittenOut> copies; archive.version == 3) each(copies);
  } else {
    each(it.stamp, it.num_chips);
    if (archive.version >= 5) {
      each(it.plan, it.weighed);
    } else if constexpr (!std::is_const_v<T>) {
      it.plan.tp = archive.ring_chips = it.num_chips;
    }
    each(it.inputs, it.outputs, it.workspace_bytes, it.prepared_bytes, it.setup, it.main,
         it.has_spare_work);
    if (archive.version >= 2) each(it.key_shares);
    if (archive.version >= 5) each(it.spare_sram_bytes, it.read_weights, it.read_prepared_bytes);
  }
}

class Writer {
 public:
  void visit(const std::string& text) {
    visit(text.size());
    bytes += text;
  }
  void visit(DType dtype) { visit(std::string(to_string(dtype))); }
  void visit(const Chip::Settings& settings) {
    visit(settings.size());
    for (const auto& [key, value] : settings) {
      visit(key);
      visit(value);
    }
  }
  template <class T>
  void visit(const std::vector<T>& list) {
    visit(list.size());
    for (const T& item : list) visit(item);
  }
  template <class T>
  void visit(const T& value) {
    if constexpr (std::is_scalar_v<T>) {
      const auto word = static_cast<uint64_t>(value);
      bytes.append(reinterpret_cast<const char*>(&word), sizeof(word));
    } else {
      members(*this, value);
    }
  }

  const uint32_t version = Executable::kFormatVersion;
  std::string bytes;
};

class Reader {
 public:
  Reader(std::string_view bytes, uint32_t format) : version(format), rest_(bytes) {}

  void visit(std::string& text) { text = take(number()); }
  void visit(DType& dtype) { dtype = parse_dtype(take(number())); }
  void visit(Chip::Settings& settings) {
    for (uint64_t left = number(); left > 0; --left) {
      const std::string key(take(number()));
      visit(settings[key]);
    }
  }
  // Grows item by item, so that a false count runs out of bytes before it runs out of memory.
  template <class T>
  void visit(std::vector<T>& list) {
    for (uint64_t left = number(); left > 0; --left) visit(list.emplace_back());
  }
  template <class T>
  void visit(T& value) {
    if constexpr (std::is_scalar_v<T>) {
      value = static_cast<T>(number());
    } else {
      members(*this, value);
    }
  }

  /// Up to version 4 a tensor was on every chip, whole or block-cyclic with one block size.
  Placement ring_placement() {
    const auto block = static_cast<int64_t>(number());
    Placement placement{.chips = ring_chips};
    if (block != 0) placement.splits = {{.ways = ring_chips, .units = ring_chips, .block = block}};
    return placement;
  }

  [[nodiscard]] bool finished() const { return rest_.empty(); }

  const uint32_t version;
  int64_t ring_chips = 1;

 private:
  std::string_view take(uint64_t count) {
    if (count > rest_.size()) throw Error("a length in it runs past its end");
    const std::string_view taken = rest_.substr(0, count);
    rest_.remove_prefix(count);
    return taken;
  }
  uint64_t number() {
    uint64_t word = 0;
    std::memcpy(&word, take(sizeof(word)).data(), sizeof(word));
    return word;
  }

  std::string_view rest_;
};

void check_versions(const Header& header) {
  if (header.format_version < 1 || header.format_version > Executable::kFormatVersion) {
    throw Error(
        fmt::format("the executable has format version {}, and this Tilery reads versions 1 to {}: "
                    "compile it again, or use the Tilery that wrote it",
                    header.format_version, Executable::kFormatVersion));
  }
  if (header.isa_version < 1 || header.isa_version > arch::kIsaVersion) {
    throw Error(fmt::format(
        "the executable is for instruction set version {}, and this Tilery runs versions 1 to {}: "
        "compile it again",
        header.isa_version, arch::kIsaVersion));
  }
}

Reader checked_body(std::string_view bytes) {
  if (!kMagic.starts_with(bytes.substr(0, kMagic.size()))) {
    throw Error("this is not a Tilery executable; tilery-cc makes one from a graph");
  }
  if (bytes.size() < kBodyOffset) {
    throw Error(fmt::format("the executable is truncated: it has {} bytes, and its header takes {}",
                            bytes.size(), kBodyOffset));
  }
  Header header;
  std::memcpy(&header, bytes.data() + kMagic.size(), sizeof(header));
  check_versions(header);
  const std::string_view body = bytes.substr(kBodyOffset);
  if (body.size() != header.body_bytes) {
    throw Error(fmt::format("the executable is {}: {} bytes follow its header, which promises {}",
                            body.size() < header.body_bytes ? "truncated" : "corrupt", body.size(),
                            header.body_bytes));
  }
  if (checksum(body) != header.checksum) {
    throw Error("the executable is corrupt: its checksum does not match its contents");
  }
  return {body, header.format_version};
}

}  // namespace

std::string Executable::serialize() const {
  verify();
  Writer body;
  body.visit(*this);
  const Header header{.body_bytes = body.bytes.size(), .checksum = checksum(body.bytes)};
  return std::string(kMagic).append(reinterpret_cast<const char*>(&header), sizeof(header)) +
         body.bytes;
}

Executable Executable::deserialize(std::string_view bytes) {
  Reader body = checked_body(bytes);
  Executable executable;
  try {
    body.visit(executable);
    if (!body.finished()) throw Error("bytes are left over at its end");
    executable.verify();
  } catch (const Error& error) {
    throw Error(fmt::format("the executable is corrupt: {}", error.what()));
  }
  return executable;
}

void Executable::save(const std::string& path) const {
  arch::write_file(path, serialize(), "executable");
}

Executable Executable::load(const std::string& path) {
  constexpr uint64_t kMaxFileBytes = uint64_t{4} << 30;
  const std::string bytes = arch::read_file(path, "executable", kMaxFileBytes);
  try {
    return deserialize(bytes);
  } catch (const Error& error) {
    throw Error(fmt::format("{}: {}", path, error.what()));
  }
}

}  // namespace tilery
