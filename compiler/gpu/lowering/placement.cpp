#include "compiler/gpu/lowering/placement.h"

#include "compiler/gpu/analysis/memory_use.h"
#include "compiler/scalar/convert.h"

namespace tilewright::compiler::gpu {
namespace {

constexpr unsigned shared_address_space = 3;

/// The bits that may be set in a thread's origin on an axis, times `scale`.
int64_t origin_bits(const Layout& layout, int axis, int rank, int64_t scale) {
  int64_t bits = 0;
  for (int64_t warp = 0; warp < count_of(layout.warps()); ++warp) {
    const int64_t start = position_of(layout.warps(), warp, rank)[axis];
    for (int64_t lane = 0; lane < count_of(layout.lanes()); ++lane) {
      bits |= (start + position_of(layout.lanes(), lane, rank)[axis]) * scale;
    }
  }
  return bits;
}

/// An address in a swizzled buffer is `rows + chunk`, where `chunk` is less than a panel's width.
struct Swizzled {
  Value rows;
  Value chunk;
};

Swizzled swizzle(Code& code, BufferType type, Value row, Value column) {
  const int width = type.getSwizzle();
  const Value byte = code.mul(column, tile::element_bytes(type.getArray()));
  const Value row_start = code.mul(row, width);
  const Value key = code.bit_and(code.udiv(row_start, 128 / type.getChunk()), width - type.getChunk());
  return {code.add(code.mul(code.udiv(byte, width), type.panel_bytes()), row_start),
          code.bit_xor(code.urem(byte, width), key)};
}

/// The word that `unpack` or a bitcast made these integers of, if it did.
Value word_of(ValueRange elements) {
  Value word;
  for (const auto [index, element] : llvm::enumerate(elements)) {
    auto part = element.getDefiningOp<arith::TruncIOp>();
    if (!part) return {};
    const auto bits = static_cast<int64_t>(index * element.getType().getIntOrFloatBitWidth());
    Operation* shift = part.getIn().getDefiningOp();
    const bool is_shifted = isa_and_present<arith::ShRUIOp, arith::ShRSIOp>(shift) &&
                            getConstantIntValue(shift->getOperand(1)) == bits;
    if (index == 0) word = is_shifted ? shift->getOperand(0) : part.getIn();
    if (index > 0 && (!is_shifted || shift->getOperand(0) != word)) return {};
  }
  return word.getType().isInteger(elements.size() * elements.front().getType().getIntOrFloatBitWidth())
             ? word
             : Value();
}

/// What is left of sums, or of the results of another `Op`, without the terms that all have. Those go to
/// `common`.
template <typename Op = arith::AddIOp>
Values without_common_terms(Values sums, Values* common = nullptr) {
  while (llvm::all_of(sums, [](Value sum) { return sum.getDefiningOp<Op>(); })) {
    const auto terms = [&](int side) {
      return Values(llvm::map_range(sums, [&](Value sum) { return sum.getDefiningOp()->getOperand(side); }));
    };
    const int shared = llvm::all_equal(terms(1)) ? 1 : 0;
    if (!llvm::all_equal(terms(shared)) || llvm::all_equal(sums)) break;
    if (common != nullptr) common->push_back(terms(shared).front());
    sums = terms(1 - shared);
  }
  return sums;
}

/// Whether these compare rising numbers with one bound. If the first and the last then agree, so do all.
bool is_monotonic(Code& code, const Values& truths) {
  auto first = truths.front().getDefiningOp<arith::CmpIOp>();
  if (!first ||
      !llvm::is_contained({arith::CmpIPredicate::slt, arith::CmpIPredicate::sle}, first.getPredicate()))
    return false;
  Values numbers;
  for (const Value truth : truths) {
    auto comparison = truth.getDefiningOp<arith::CmpIOp>();
    if (!comparison || comparison.getPredicate() != first.getPredicate() ||
        comparison.getRhs() != first.getRhs())
      return false;
    numbers.push_back(comparison.getLhs());
  }
  numbers = without_common_terms(numbers);
  return llvm::all_of(llvm::enumerate(numbers), [&](const auto& each) {
    return getConstantIntValue(code.sub(each.value(), numbers.front())) == static_cast<int64_t>(each.index());
  });
}

}  // namespace

Position plain_strides(BufferType type) {
  const RankedTensorType array = type.getArray();
  Position strides(array.getRank());
  int64_t stride = tile::element_bytes(array);
  strides[type.getMinor()] = std::exchange(stride, stride * array.getDimSize(type.getMinor()));
  for (int64_t axis = array.getRank() - 1; axis >= 0; --axis) {
    if (axis != type.getMinor()) strides[axis] = std::exchange(stride, stride * array.getDimSize(axis));
  }
  return strides;
}

Registers::Registers(RankedTensorType tile) {
  const Layout layout = layout_of(tile);
  for (int index = 0; index < count_of(layout.registers()); ++index) {
    positions_.push_back(position_of(layout.registers(), index, static_cast<int>(tile.getRank())));
    indices_[positions_.back()] = index;
  }
}

SmallVector<SmallVector<int>> Registers::runs(int axis, int64_t length) const {
  SmallVector<SmallVector<int>> runs;
  for (Position position : positions_) {
    if (position[axis] % length != 0) continue;
    SmallVector<int>& run = runs.emplace_back();
    for (int64_t step = 0; step < length; ++step, ++position[axis]) run.push_back(at(position));
  }
  return runs;
}

Placement::Placement(Threads& threads, RankedTensorType tile)
    : code_(threads.code),
      tile_(tile),
      layout_(layout_of(tile)),
      registers_(tile),
      origin_(tile.getRank(), code_.i32(0)),
      first_copy_(code_.truth(true)) {
  const auto follow = [&](const Digits& digits, Value number) {
    for (const Digit& digit : digits) {
      const Value value = code_.urem(number, digit.size);
      number = code_.udiv(number, digit.size);
      if (digit.axis == Digit::no_axis) {
        first_copy_ = code_.bit_and(first_copy_, code_.equal(value, 0));
      } else {
        origin_[digit.axis] = code_.add(origin_[digit.axis], code_.mul(value, digit.stride));
      }
    }
  };
  follow(layout_.lanes(), threads.partition.lane);
  follow(layout_.warps(), threads.partition.warp);
}

Value Placement::is_real(int index, int axis) const {
  const int64_t room = tile_.getDimSize(axis) - registers_.position(index)[axis];
  const int64_t last_origin = layout_.covered(axis) - 1 - registers_.position(registers_.count() - 1)[axis];
  return room <= 0 || room > last_origin ? code_.truth(room > 0) : code_.below(origin_[axis], room);
}

Value Placement::is_real(int index) const {
  Value real = is_real(index, 0);
  for (int axis = 1; axis < tile_.getRank(); ++axis) real = code_.bit_and(real, is_real(index, axis));
  return real;
}

Value SharedAddress::pointer(Code& code) const {
  const Value start =
      LLVM::IntToPtrOp::create(code, code.getType<LLVM::LLVMPointerType>(shared_address_space), base);
  return code.offset(start, code.getI8Type(), code.i32(offset));
}

SharedPlacement::SharedPlacement(Code& code, const Placement& placement, BufferType type, Value buffer)
    : code_(code), placement_(placement), type_(type), buffer_(buffer), thread_base_(buffer) {
  const int minor = type.getMinor();
  if (type.getSwizzle() == 0) {
    for (const auto [axis, stride] : llvm::enumerate(plain_strides(type))) {
      thread_base_ = code.add(thread_base_, code.mul(placement.origin(static_cast<int>(axis)), stride));
    }
    return;
  }
  const Swizzled origin = swizzle(code, type, placement.origin(1 - minor), placement.origin(minor));
  thread_base_ = code.add(buffer, origin.rows);
  thread_chunk_ = origin.chunk;
  thread_row_bits_ = origin_bits(placement.layout(), 1 - minor, 2, 1) % (128 / type.getChunk());
  thread_byte_bits_ =
      origin_bits(placement.layout(), minor, 2, tile::element_bytes(type.getArray())) % type.getSwizzle();
}

SharedAddress SharedPlacement::at(const Position& position) {
  if (type_.getSwizzle() == 0) {
    const Position strides = plain_strides(type_);
    return {thread_base_, std::inner_product(position.begin(), position.end(), strides.begin(), int64_t{0})};
  }
  const int minor = type_.getMinor();
  const int64_t row = position[1 - minor];
  const int64_t column = position[minor];
  if ((row & thread_row_bits_) != 0 ||
      ((column * tile::element_bytes(type_.getArray())) & thread_byte_bits_) != 0) {
    const Swizzled whole = swizzle(code_, type_, code_.add(placement_.origin(1 - minor), row),
                                   code_.add(placement_.origin(minor), column));
    return {code_.add(code_.add(buffer_, whole.rows), whole.chunk)};
  }
  // With no carry between the thread's part and the register's, the swizzle of their sum is the xor of
  // their swizzles. A few bases then serve every register.
  const Swizzled constant = swizzle(code_, type_, code_.i32(row), code_.i32(column));
  const int64_t chunk = getConstantIntValue(constant.chunk).value_or(0);
  Value& base = bases_[chunk];
  if (!base) base = code_.add(thread_base_, code_.bit_xor(thread_chunk_, chunk));
  return {base, getConstantIntValue(constant.rows).value_or(0)};
}

GlobalPlacement::GlobalPlacement(Threads& threads, const Placement* placement, const tile::Elements& elements)
    : threads_(threads),
      code_(threads.code),
      placement_(placement),
      elements_(elements),
      view_(elements.view.getDefiningOp<tile::ViewOp>()),
      coordinates_(elements.coordinates),
      leading_axes_(
          static_cast<int>(coordinates_.size() - (placement != nullptr ? placement->tile().getRank() : 0))) {
  if (elements.by_offsets()) offsets_ = threads.held(coordinates_[0]);
  if (elements.mask) mask_ = threads.held(elements.mask);
}

const GlobalPlacement::Along& GlobalPlacement::along(int view_axis, int index) {
  const int axis = view_axis - leading_axes_;
  const int64_t step = axis < 0 ? 0 : placement_->registers().position(index)[axis];
  Along& result = known_[{view_axis, step}];
  if (result.position) return result;

  const Value coordinate = coordinates_[view_axis];
  const Value stride = threads_.scalar(view_.getStrides()[view_axis]);
  Value scaled = threads_.scalar(coordinate);
  result.position = scaled;
  if (tile::is_tile(coordinate)) {
    Position position(placement_->tile().getRank());
    position[axis] = step;
    result.position = scaled = threads_.held(coordinate)[Registers(tile::tile_type(coordinate)).at(position)];
  } else if (axis >= 0) {
    const Value origin =
        code_.add(scaled, code_.resize(placement_->origin(axis), scaled.getType().getIntOrFloatBitWidth()));
    result.position = code_.add(origin, step);
    // Along the contiguous axis the register's part can be the instruction's immediate offset.
    scaled = isOneInteger(stride) ? origin : result.position;
    result.constant_offset = isOneInteger(stride) ? step : 0;
  }
  result.offset = code_.mul(code_.resize(scaled, stride.getType().getIntOrFloatBitWidth()), stride);
  result.inside = code_.below(result.position, threads_.scalar(view_.getExtents()[view_axis]));
  if (axis >= 0) result.inside = code_.bit_and(result.inside, placement_->is_real(index, axis));
  return result;
}

Value GlobalPlacement::pointer(int index) {
  const Type element = stored_type(view_.getType().getElementType());
  const Value base = threads_.scalar(view_.getBase());
  if (elements_.by_offsets()) return code_.offset(base, element, offsets_[index]);
  Value offset;
  int64_t constant_offset = 0;
  for (int axis = 0; axis < std::ssize(coordinates_); ++axis) {
    const Along& part = along(axis, index);
    offset = offset ? code_.add(offset, part.offset) : part.offset;
    constant_offset += part.constant_offset;
  }
  return offset ? code_.offset(code_.offset(base, element, offset), element, code_.i32(constant_offset))
                : base;
}

bool GlobalPlacement::is_near() const {
  return placement_ != nullptr && is_in_argument_marked(elements_.view, tile::near_attribute);
}

/// The sum of an element that is inside fits in 31 bits, so its terms may wrap.
NearAddress GlobalPlacement::near_address(int index) {
  Value offset = code_.i32(0);
  if (elements_.by_offsets()) offset = code_.resize(offsets_[index], 32);
  for (int axis = 0; !elements_.by_offsets() && axis < std::ssize(coordinates_); ++axis) {
    const Along& part = along(axis, index);
    offset = code_.add(code_.add(offset, code_.resize(part.offset, 32)), part.constant_offset);
  }
  offset = code_.mul(offset, tile::element_bytes(view_.getType().getElementType()));
  Value root = view_.getBase();
  while (auto advance = root.getDefiningOp<tile::AdvanceOp>()) {
    offset = code_.add(offset, code_.resize(threads_.scalar(advance.getBytes()), 32));
    root = advance.getBase();
  }
  return {threads_.scalar(root), offset};
}

Value GlobalPlacement::is_inside(int index) {
  Value inside = elements_.mask ? mask_[index] : code_.truth(true);
  if (elements_.by_offsets())
    return placement_ != nullptr ? code_.bit_and(inside, placement_->is_real(index)) : inside;
  for (int axis = 0; axis < std::ssize(coordinates_); ++axis)
    inside = code_.bit_and(along(axis, index).inside, inside);
  return inside;
}

Value GlobalPlacement::room_after(int index, int axis) {
  const Value extent = threads_.scalar(view_.getExtents()[leading_axes_ + axis]);
  const Value position = along(leading_axes_ + axis, index).position;
  return code_.sub(extent, code_.resize(position, extent.getType().getIntOrFloatBitWidth()));
}

const Values& GlobalPlacement::distances_in(ArrayRef<int> run) {
  const Values parts = without_common_terms(gather(offsets_, run));
  Values& distances =
      distances_[llvm::map_to_vector(parts, [](Value part) { return part.getAsOpaquePointer(); })];
  for (std::size_t i = distances.size(); i < parts.size(); ++i)
    distances.push_back(code_.sub(parts[i], parts.front()));
  return distances;
}

Value GlobalPlacement::has_wide_runs(int axis, int64_t length) {
  Value wide = elements_.mask ? has_whole_runs(axis, length) : code_.truth(true);
  llvm::SetVector<std::pair<Value, int64_t>> steps;
  Values firsts, terms;
  for (const auto& run : placement_->registers().runs(axis, length)) {
    for (const auto [index, distance] : llvm::enumerate(distances_in(run))) steps.insert({distance, index});
    firsts.push_back(offsets_[run.front()]);
  }
  for (const auto& [distance, index] : steps) wide = code_.bit_and(wide, code_.equal(distance, index));
  // Term by term, so that those which a loop does not change are tested before it.
  const Values rest = without_common_terms(firsts, &terms);
  terms.append(rest);
  Value bits = code_.i32(0);
  for (const Value term : llvm::reverse(terms)) bits = code_.bit_or(bits, code_.resize(term, 32));
  const int bytes = tile::element_bytes(placement_->tile());
  const Value base = LLVM::PtrToIntOp::create(code_, code_.getI32Type(), threads_.scalar(view_.getBase()));
  bits = code_.bit_or(code_.mul(bits, bytes), base);
  return code_.bit_and(wide, code_.equal(code_.bit_and(bits, (length * bytes) - 1), 0));
}

void GlobalPlacement::follow_runs(int axis, int64_t length, function_ref<Value(Value)> hide) {
  for (const auto& run : placement_->registers().runs(axis, length)) {
    const Values distances = distances_in(run);
    const Value first = hide(offsets_[run.front()]);
    for (const auto [index, distance] : llvm::zip(run, distances))
      offsets_[index] = code_.add(first, distance);
    if (mask_.empty()) continue;
    Values common;
    const Values parts = without_common_terms<arith::AndIOp>(gather(mask_, run), &common);
    if (!is_monotonic(code_, parts)) continue;
    auto test = parts.front().getDefiningOp<arith::CmpIOp>();
    const Value number = hide(test.getLhs());
    for (const auto [step, index] : llvm::enumerate(run)) {
      mask_[index] =
          code_.compare(test.getPredicate(), code_.add(number, static_cast<int>(step)), test.getRhs());
      for (const Value term : common) mask_[index] = code_.bit_and(mask_[index], term);
    }
  }
}

Value GlobalPlacement::has_whole_runs(int axis, int64_t length) {
  if (elements_.mask) {
    Value whole = code_.truth(true);
    llvm::SetVector<std::pair<Value, Value>> pairs;
    for (const auto& run : placement_->registers().runs(axis, length)) {
      const Values parts = without_common_terms<arith::AndIOp>(gather(mask_, run));
      for (const Value part : is_monotonic(code_, parts) ? ArrayRef(parts).take_back() : parts)
        pairs.insert({part, parts.front()});
    }
    for (const auto& [part, first] : pairs) whole = code_.bit_and(whole, code_.equal(part, first));
    return whole;
  }
  const Value end =
      code_.add(threads_.scalar(coordinates_[leading_axes_ + axis]), placement_->tile().getDimSize(axis));
  return code_.compare(arith::CmpIPredicate::sle, end,
                       threads_.scalar(view_.getExtents()[leading_axes_ + axis]));
}

Values gather(const Values& values, ArrayRef<int> indices) {
  return Values(llvm::map_range(indices, [&](int index) { return values[index]; }));
}

void scatter(const Values& run, ArrayRef<int> indices, Values& values) {
  for (const auto [value, index] : llvm::zip(run, indices)) values[index] = value;
}

Values pack(Code& code, ValueRange elements) {
  const unsigned bits = 8 * tile::element_bytes(elements.front().getType());
  const unsigned word_bits = std::min<unsigned>(32, bits * elements.size());
  Values words;
  while (bits < word_bits && !elements.empty()) {
    const Value word = word_of(elements.take_front(word_bits / bits));
    if (!word || !word.getType().isInteger(word_bits)) break;
    words.push_back(word);
    elements = elements.drop_front(word_bits / bits);
  }
  unsigned used = 0;
  for (const Value element : elements) {
    const Value integer = code.bitcast(to_stored(code, element), code.getIntegerType(bits));
    if (bits == 64) {
      words.append({code.resize(integer, 32), code.resize(code.shr(integer, 32), 32)});
      continue;
    }
    const Value part = code.shl(code.zero_extend(integer, word_bits), static_cast<int>(used));
    words.push_back(used == 0 ? part : code.bit_or(words.pop_back_val(), part));
    used = (used + bits) % word_bits;
  }
  return words;
}

Values unpack(Code& code, ValueRange packet, Type element) {
  const int bits = 8 * tile::element_bytes(element);
  Values elements;
  for (std::size_t i = 0; bits == 64 && i < packet.size(); i += 2) {
    elements.push_back(
        code.bit_or(code.zero_extend(packet[i], 64), code.shl(code.zero_extend(packet[i + 1], 64), 32)));
  }
  for (const Value word : packet) {
    for (int shift = 0; std::cmp_less_equal(shift + bits, word.getType().getIntOrFloatBitWidth());
         shift += bits) {
      const Value stored = code.bitcast(code.resize(code.shr(word, shift), bits), stored_type(element));
      elements.push_back(from_stored(code, stored, element));
    }
  }
  return elements;
}

Value join_words(Code& code, ValueRange packet) {
  if (packet.size() == 1) return packet.front();
  Value words = LLVM::PoisonOp::create(code, VectorType::get({std::ssize(packet)}, packet.front().getType()));
  for (int64_t i = 0; i < std::ssize(packet); ++i)
    words = LLVM::InsertElementOp::create(code, words, packet[i], code.i32(i));
  return words;
}

Values split_words(Code& code, Value words) {
  const auto vector = dyn_cast<VectorType>(words.getType());
  if (!vector) return {words};
  Values packet;
  for (int64_t i = 0; i < vector.getNumElements(); ++i)
    packet.push_back(LLVM::ExtractElementOp::create(code, words, code.i32(i)));
  return packet;
}

Values load_packet(Code& code, Value pointer, int64_t bytes) {
  if (bytes <= 4) return {code.load(code.getIntegerType(8 * bytes), pointer, bytes)};
  return split_words(code, code.load(VectorType::get({bytes / 4}, code.getI32Type()), pointer, bytes));
}

void store_packet(Code& code, Value pointer, const Values& packet) {
  code.store(join_words(code, packet), pointer,
             packet.size() * tile::element_bytes(packet.front().getType()));
}

}  // namespace tilewright::compiler::gpu
