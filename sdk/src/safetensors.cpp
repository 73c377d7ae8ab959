#include "safetensors.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <nlohmann/json.hpp>
#include <set>
#include <utility>

#include "tilery/arch/error.hpp"
#include "tilery/arch/files.hpp"
#include "tilery/arch/numbers.hpp"

namespace tilery::safetensors {
namespace {

using Json = nlohmann::json;

constexpr size_t kLengthBytes = sizeof(uint64_t);
constexpr uint64_t kMaxHeaderBytes = 100'000'000;  // the format's own limit
constexpr std::string_view kMetadata = "__metadata__";
// In the order of `DType`.
constexpr std::array<std::string_view, 11> kTypeNames = {
    "F32", "BF16", "F16", "I64", "I32", "I16", "I8", "U8", "BOOL", "F8_E4M3", "F8_E5M2"};

Json parse_header(std::string_view text) {
  std::set<std::string> names;
  const auto check = [&](int depth, Json::parse_event_t event, Json& value) {
    if (depth > 3) throw Error("its header nests too deeply");
    if (depth == 1 && event == Json::parse_event_t::key &&
        !names.insert(value.get<std::string>()).second) {
      throw Error(fmt::format("it holds two tensors named '{}'", value.get<std::string>()));
    }
    return true;
  };
  Json header = Json::parse(text, check, false);
  if (!header.is_object()) throw Error("its header is not a JSON object");
  return header;
}

std::vector<int64_t> read_counts(const Json& entry, const char* key) {
  const auto is_count = [](const Json& value) {
    return value.is_number_unsigned() && std::in_range<int64_t>(value.get<uint64_t>());
  };
  if (!entry.contains(key) || !entry[key].is_array() ||
      !std::all_of(entry[key].begin(), entry[key].end(), is_count)) {
    throw Error(fmt::format("its '{}' is not a list of counts", key));
  }
  return entry[key];
}

DType read_dtype(const Json& entry) {
  if (!entry.contains("dtype") || !entry["dtype"].is_string()) throw Error("it has no 'dtype'");
  const auto name = entry["dtype"].get<std::string>();
  const auto* found = std::ranges::find(kTypeNames, name);
  if (found == kTypeNames.end()) throw Error(fmt::format("Tilery has no type {}", name));
  return static_cast<DType>(found - kTypeNames.begin());
}

Tensor read_tensor(const Json& entry, std::span<const std::byte> data) {
  const TensorType type{read_dtype(entry), read_counts(entry, "shape")};
  const std::vector<int64_t> range = read_counts(entry, "data_offsets");
  if (range.size() != 2 || range[1] - range[0] != type.bytes()) {
    throw Error(fmt::format("its 'data_offsets' do not span the {} bytes of {}", type.bytes(),
                            to_string(type)));
  }
  if (range[1] > std::ssize(data)) {
    throw Error(
        fmt::format("it ends at byte {} of {}: the file is truncated", range[1], data.size()));
  }
  return {type, data.subspan(range[0], type.bytes())};
}

void check_coverage(const Tensors& tensors, std::span<const std::byte> data) {
  std::vector<std::pair<const std::byte*, size_t>> ranges;
  for (const auto& [name, tensor] : tensors)
    ranges.emplace_back(tensor.data.data(), tensor.data.size());
  ranges.emplace_back(data.data() + data.size(), 0);
  std::ranges::sort(ranges);
  const std::byte* next = data.data();
  for (const auto& [begin, size] : ranges) {
    if (begin < next) throw Error("its tensors overlap");
    if (begin > next) throw Error("it has bytes that belong to no tensor");
    next += size;
  }
}

}  // namespace

Tensors parse(std::string bytes) {
  const auto file = std::make_shared<const std::string>(std::move(bytes));
  uint64_t length = 0;
  if (file->size() < kLengthBytes) throw Error("it is too short to be a safetensors file");
  std::memcpy(&length, file->data(), kLengthBytes);
  if (length > kMaxHeaderBytes) throw Error("it is not a safetensors file");
  if (length > file->size() - kLengthBytes) throw Error("it is truncated, within its header");
  const Json header = parse_header(std::string_view(*file).substr(kLengthBytes, length));
  const auto data = std::as_bytes(std::span(*file)).subspan(kLengthBytes + length);

  Tensors tensors;
  for (const auto& [name, entry] : header.items()) {
    if (name == kMetadata) continue;
    try {
      tensors[name] = read_tensor(entry, data);
      tensors[name].owner = file;
    } catch (const Error& error) {
      throw Error(fmt::format("tensor '{}': {}", name, error.what()));
    }
  }
  check_coverage(tensors, data);
  return tensors;
}

Tensors load(const std::string& path) {
  std::string bytes = arch::read_file(path, "tensor file");
  try {
    return parse(std::move(bytes));
  } catch (const Error& error) {
    throw Error(fmt::format("cannot read the tensor file '{}': {}", path, error.what()));
  }
}

std::string serialize(const Tensors& tensors) {
  // With the widest types first, every tensor is aligned to its element.
  std::vector<const Tensors::value_type*> order;
  for (const auto& entry : tensors) order.push_back(&entry);
  std::ranges::stable_sort(order, std::greater(),
                           [](const auto* entry) { return dtype_bytes(entry->second.type.dtype); });
  Json header = Json::object();
  int64_t offset = 0;
  for (const auto* entry : order) {
    const auto& [name, tensor] = *entry;
    if (name == kMetadata) throw Error(fmt::format("safetensors reserves the name '{}'", name));
    if (std::ssize(tensor.data) != tensor.type.bytes()) {
      throw Error(fmt::format("tensor '{}' is {}, but has {} bytes", name, to_string(tensor.type),
                              tensor.data.size()));
    }
    header[name] = {{"dtype", kTypeNames.at(static_cast<size_t>(tensor.type.dtype))},
                    {"shape", tensor.type.shape},
                    {"data_offsets", {offset, offset + tensor.type.bytes()}}};
    offset += tensor.type.bytes();
  }
  std::string text = header.dump(-1, ' ', false, Json::error_handler_t::replace);
  text.resize(arch::round_up(std::ssize(text), kLengthBytes), ' ');

  const uint64_t length = text.size();
  std::string bytes(reinterpret_cast<const char*>(&length), kLengthBytes);
  bytes.reserve(kLengthBytes + length + offset);
  bytes += text;
  for (const auto* entry : order) {
    const std::span<const std::byte> data = entry->second.data;
    if (!data.empty()) bytes.append(reinterpret_cast<const char*>(data.data()), data.size());
  }
  return bytes;
}

void save(const std::string& path, const Tensors& tensors) {
  arch::write_file(path, serialize(tensors), "tensor file");
}

}  // namespace tilery::safetensors
