#include <algorithm>
#include <bit>
#include <cstdio>
#include <tuple>

#include "dsl/launch/variant.h"
#include "dsl/trace/message.h"
#include "runtime/backend.h"
#include "runtime/support/log.h"

namespace tilewright::detail {
namespace {

using Words = std::span<const std::int64_t>;
constexpr std::size_t word_bytes = sizeof(std::int64_t);

/// A record, with the site that it names.
struct Record {
  const LogSite* site;
  Words words;

  std::string origin() const {
    const Words program = words.subspan(log_word::program, 3);
    return fmt::format("{}:{}: program ({}, {}, {})", file_of(site->where), site->where.line(), program[0],
                       program[1], program[2]);
  }
};

[[noreturn]] void fail_on_damage(const Variant& variant) {
  throw InputError(
      fmt::format("{}: the kernel wrote over its log; find the stray store with LaunchOptions::debug",
                  variant.trace().name));
}

Record record_at(const Variant& variant, Words words) {
  if (words.size() < log_word::record_header) fail_on_damage(variant);
  const auto site = static_cast<std::size_t>(words[log_word::site]);
  if (site >= variant.log_sites().size()) fail_on_damage(variant);
  return {&variant.log_sites()[site], words};
}

std::string format_element(DType dtype, std::int64_t word) {
  if (dtype == boolean) return word != 0 ? "true" : "false";
  if (is_floating(dtype)) return fmt::format("{}", std::bit_cast<float>(static_cast<std::uint32_t>(word)));
  return dtype == u64 ? fmt::format("{}", static_cast<std::uint64_t>(word)) : fmt::format("{}", word);
}

/// Brackets for each axis, and a line for each row, with the columns lined up.
std::string format_tile(const Type& type, Words words) {
  const int rank = type.shape.rank();
  std::vector<std::string> elements;
  std::size_t width = 0;
  for (const std::int64_t word : words) {
    elements.push_back(format_element(type.dtype, word));
    if (rank > 1) width = std::max(width, elements.back().size());
  }
  std::string text = (rank > 1 ? "\n  " : " ") + std::string(rank, '[');
  for (std::size_t i = 0; i < elements.size(); ++i) {
    int ended = 0;
    for (auto count = static_cast<std::int64_t>(i + 1);
         ended < rank && count % type.shape[rank - 1 - ended] == 0; ++ended) {
      count /= type.shape[rank - 1 - ended];
    }
    text += fmt::format("{:>{}}{}", elements[i], width, std::string(ended, ']'));
    if (ended == rank) break;
    text += ended == 0 ? ", " : ",\n  " + std::string(rank - ended, ' ') + std::string(ended, '[');
  }
  return text;
}

std::string format_print(const Record& record) {
  std::string text = fmt::format("{}: {}", record.origin(), record.site->text);
  Words words = record.words.subspan(log_word::record_header);
  for (const Type& type : record.site->types) {
    text += format_tile(type, words.first(type.shape.size()));
    words = words.subspan(type.shape.size());
  }
  return text + '\n';
}

void print_records(const Variant& variant, Words words) {
  std::vector<Record> records;
  while (!words.empty()) {
    records.push_back(record_at(variant, words));
    std::size_t size = log_word::record_header;
    for (const Type& type : records.back().site->types) size += type.shape.size();
    if (size > words.size()) fail_on_damage(variant);
    words = words.subspan(size);
  }
  // Programs race for the log. Sorted, every run prints the same.
  std::ranges::sort(records, {}, [](const Record& record) {
    const Words program = record.words.subspan(log_word::program, 3);
    return std::tuple(program[2], program[1], program[0], record.words.data());
  });
  std::string text;
  for (const Record& record : records) text += format_print(record);
  std::fwrite(text.data(), 1, text.size(), stdout);
  std::fflush(stdout);
}

/// ", element (1, 2)", or nothing for a scalar.
std::string describe_element(const Shape& shape, std::int64_t position) {
  if (shape.size() == 1) return "";
  Shape place = shape;
  for (int axis = shape.rank() - 1; axis >= 0; position /= shape[axis--])
    place[axis] = position % shape[axis];
  return fmt::format(", element ({})", fmt::join(place, ", "));
}

std::string describe_failure(const LogSite& site, std::int64_t value, std::int64_t limit) {
  switch (site.kind) {
    case LogSite::Kind::argument_access:
      return fmt::format(
          "{}: offset {} is outside argument {}, which spans {} elements; correct it or mask it off",
          site.text, value, site.parameter + 1, limit);
    case LogSite::Kind::address_access:
      return value > null_mark - (mark_spacing / 2)
                 ? fmt::format("{}: pointers_at was given a null address; correct it or mask it off",
                               site.text)
                 : fmt::format(
                       "{}: pointers_at was given an address that is not a multiple of the element's {} "
                       "bytes",
                       site.text, limit);
    case LogSite::Kind::multiple:
      return fmt::format("multiple_of: {} is not a multiple of {}; promise less", value, limit);
    default:
      return "assertion failed: " + site.text;
  }
}

[[noreturn]] void throw_failure(const Variant& variant, Words header) {
  const Record record = record_at(variant, header);
  if (record.site->kind == LogSite::Kind::print) fail_on_damage(variant);
  const std::int64_t others = header[log_word::failures] - 1;
  throw InputError(fmt::format(
      "{} of {}{}: {}{}", record.origin(), variant.trace().name,
      describe_element(record.site->types.front().shape, header[log_word::element]),
      describe_failure(*record.site, header[log_word::value], header[log_word::limit]),
      others == 0 ? "" : fmt::format(" ({} more {} failed)", others, others == 1 ? "check" : "checks")));
}

}  // namespace

void launch_with_log(const Variant& variant, const Executable& executable, const Stream& stream,
                     const GridSize& grid, std::span<const std::uint64_t> slots) {
  const std::string& name = variant.trace().name;
  stream.require_not_capturing(name + ": a launch that prints or checks on the device");
  const bool prints = std::ranges::count(variant.log_sites(), LogSite::Kind::print, &LogSite::kind) > 0;
  const std::int64_t room = prints ? log_print_words : 0;

  // Each launch has a log of its own, so that threads and streams share nothing.
  StreamBackend& queue = RuntimeAccess::backend(stream);
  static_assert(log_word::first_print * word_bytes % memory_alignment == 0);
  const std::shared_ptr<void> log = queue.allocate((log_word::first_print + room) * word_bytes);
  queue.fill(log.get(), std::byte{0}, log_word::first_print * word_bytes);
  std::vector<std::uint64_t> arguments(slots.begin(), slots.end());
  arguments.push_back(reinterpret_cast<std::uintptr_t>(log.get()));
  executable.launch(stream, grid, arguments);

  const auto read = [&](std::int64_t first, std::int64_t count) {
    std::vector<std::int64_t> words(count);
    queue.read(std::as_writable_bytes(std::span(words)), static_cast<const std::int64_t*>(log.get()) + first);
    return words;
  };
  const std::vector<std::int64_t> header = read(0, log_word::first_print);
  const std::int64_t written = header[log_word::written];
  if (written < 0 || written > room) fail_on_damage(variant);
  if (written > 0) print_records(variant, read(log_word::first_print, written));
  if (header[log_word::dropped] > 0) {
    warn(fmt::format(
        "{}: the log of {} words is full, and {} of the prints were lost; print less, or from fewer programs",
        name, room, header[log_word::dropped]));
  }
  if (header[log_word::failures] > 0) throw_failure(variant, header);
}

}  // namespace tilewright::detail
