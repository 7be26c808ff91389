#include "compiler/nvidia/hopper.h"

#include "compiler/gpu/analysis/shared_memory.h"
#include "compiler/gpu/threads/instructions.h"
#include "compiler/nvidia/numbers.h"
#include "compiler/nvidia/ptx.h"
#include "compiler/nvidia/stmatrix.h"
#include "compiler/nvidia/wgmma.h"

namespace tilewright::compiler::nvidia {
namespace {

using gpu::Values;

constexpr int warp_size = 32;
constexpr int group_warps = 4;
constexpr int registers_a_block = 65536;
constexpr int producer_registers = 40;

/// Registers are given out in eights.
int registers_each(int registers, int warps) { return registers / (warps * warp_size) / 8 * 8; }

std::string packet_type(const Values& packet) {
  const std::string word = ".b" + std::to_string(packet.front().getType().getIntOrFloatBitWidth());
  return packet.size() > 1 ? ".v" + std::to_string(packet.size()) + word : word;
}

class HopperInstructions final : public gpu::Instructions {
 public:
  explicit HopperInstructions(gpu::Threads& threads) : threads_(threads), code_(threads.code) {}

  int begin_kernel(gpu::RolesOp roles) override {
    // With two or more computing groups, an equal share of the registers is too few for a large tile. The
    // producers then form a group of their own, since only a whole group can give registers up.
    const int computing = roles.getWarps().front();
    int warps = llvm::sum_of(roles.getWarps());
    int64_t sums = 0;
    roles.walk([&](gpu::MmaOp mma) {
      sums = std::max(sums, plan_wgmma(dot_shape_of(mma)).value_or(WgmmaPlan()).registers());
    });
    const int equal_share = registers_each(registers_a_block, computing + group_warps);
    if (warps > computing && computing > group_warps && 2 * sums > equal_share) {
      warps = computing + group_warps;
      const int spare = ((equal_share * warps) - (producer_registers * group_warps)) * warp_size;
      computing_registers_ = registers_each(spare, computing);
    }
    LLVM::LLVMFuncOp function = threads_.function;
    function->setAttr("nvvm.kernel", code_.getUnitAttr());
    function->setAttr("nvvm.maxntid", code_.getDenseI32ArrayAttr({warps * warp_size}));
    if (computing_registers_ > 0) function->setAttr("nvvm.minctasm", code_.getI32IntegerAttr(1));
    return warps * warp_size;
  }

  void enter_side(bool computing) override {
    if (computing_registers_ == 0) return;
    run(llvm::formatv("setmaxnreg.{0}.sync.aligned.u32 {1};", computing ? "inc" : "dec",
                      computing ? computing_registers_ : producer_registers));
  }

  void add_tensor_map() override {
    LLVM::LLVMFuncOp function = threads_.function;
    const Type descriptor = LLVM::LLVMArrayType::get(code_.getI8Type(), 128);
    const DictionaryAttr attributes = code_.getDictionaryAttr({{"llvm.byval", TypeAttr::get(descriptor)},
                                                               {"llvm.align", code_.getI64IntegerAttr(64)},
                                                               {"nvvm.grid_constant", code_.getUnitAttr()}});
    const unsigned index = function.getNumArguments();
    const Type pointer = code_.getType<LLVM::LLVMPointerType>();
    SmallVector<Type> parameters(function.getArgumentTypes());
    parameters.push_back(pointer);
    SmallVector<DictionaryAttr> all_attributes;
    function.getAllArgAttrs(all_attributes);
    all_attributes.push_back(attributes);
    function.setFunctionType(LLVM::LLVMFunctionType::get(code_.getType<LLVM::LLVMVoidType>(), parameters));
    function.front().addArgument(pointer, code_.getLoc());
    function.setAllArgAttrs(all_attributes);
    run(by_one_lane("prefetch.tensormap [$0];"), {function.getArgument(index)});
  }

  Value thread_id() override { return special_register("tid", 0); }
  Value program_id(int axis) override { return special_register("ctaid", axis); }
  Value num_programs(int axis) override { return special_register("nctaid", axis); }
  Value make_uniform(Value word) override { return shuffle("idx", word, 0); }
  Value shuffle_xor(Value word, int lanes) override { return shuffle("bfly", word, lanes); }

  void barrier(int id, int threads, bool wait) override {
    run(llvm::formatv("bar.{0} {1}, {2};", wait ? "sync" : "arrive", id, threads));
  }
  void warp_barrier() override { run("bar.warp.sync 0xffffffff;"); }

  Values load_global(Value pointer, Value condition, const Values& fill) override {
    const std::size_t words = fill.size();
    Values packet = Ptx{.text = llvm::formatv("@${0} ld.global{1} {{{2}}, [${3}];", words, packet_type(fill),
                                              operand_list(0, words), words + 1),
                        .inputs = {condition, pointer},
                        .initial = in_registers(fill)}
                        .emit(code_);
    if (fill.front().getType().isInteger(8)) packet.front() = code_.resize(packet.front(), 8);
    return packet;
  }

  void store_global(Value pointer, Value condition, const Values& packet) override {
    Values inputs = {condition, pointer};
    inputs.append(in_registers(packet));
    run(llvm::formatv("@$0 st.global{0} [$1], {{{1}};", packet_type(packet), operand_list(2, packet.size())),
        inputs);
  }

  std::optional<Values> convert(const Values& values, Type from, Type to) override {
    return convert_in_pairs(code_, values, from, to);
  }
  Value math_function(Operation* op, ValueRange operands) override {
    return special_function(code_, op, operands);
  }
  bool write_matrices(const Values& values, RankedTensorType tile, gpu::BufferType type,
                      Value buffer) override {
    return write_with_stmatrix(threads_, values, tile, type, buffer);
  }

  Values multiply(gpu::MmaOp mma) override {
    return emit_wgmma(threads_, mma, plan_wgmma(dot_shape_of(mma)).value_or(WgmmaPlan()), last_product_);
  }
  void publish_shared_memory() override { run("fence.proxy.async.shared::cta;"); }

  void initialise_signals(Value first, int count, int arrivals) override {
    SmallVector<std::string> instructions;
    for (int i = 0; i < count; ++i) {
      instructions.push_back(
          llvm::formatv("mbarrier.init.shared::cta.b64 [$0+{0}], {1};", i * gpu::signal_bytes, arrivals));
    }
    run(by_one_lane(llvm::join(instructions, "\n\t@elected ")), {first});
  }
  void publish_signals() override { run("fence.mbarrier_init.release.cluster;"); }
  void wait_for_signal(Value signal, Value parity) override {
    run("{ .reg .pred done; again: mbarrier.try_wait.parity.shared::cta.b64 done, [$0], $1; @!done bra "
        "again; }",
        {signal, parity});
  }
  void arrive(Value signal, int announced_bytes) override {
    const std::string expecting =
        llvm::formatv("mbarrier.arrive.expect_tx.shared::cta.b64 _, [$0], {0};", announced_bytes);
    run(by_one_lane(announced_bytes > 0 ? expecting : "mbarrier.arrive.shared::cta.b64 _, [$0];"), {signal});
  }
  void arrive_after_copies(Value signal) override {
    run("cp.async.mbarrier.arrive.noinc.shared::cta.b64 [$0];", {signal});
  }

  void copy_in(gpu::SharedAddress to, Value from, int bytes, Value valid_bytes) override {
    run(llvm::formatv("cp.async.{0}.shared.global [$0+{1}], [$1], {2}, $2;", bytes == 16 ? "cg" : "ca",
                      to.offset, bytes),
        {to.base, from, valid_bytes});
  }
  void finish_copies() override { run("cp.async.wait_all;"); }

  void bulk_copy_in(const gpu::BulkBox& box, Value signal) override {
    const std::size_t rank = box.coordinates.size();
    Values inputs = box_operands(box);
    inputs.push_back(signal);
    run(by_one_lane(
            llvm::formatv("cp.async.bulk.tensor.{0}d.shared::cluster.global.mbarrier::complete_tx::bytes "
                          "[$0], [$1, {{{1}}], [${2}];",
                          rank, operand_list(2, rank), rank + 2)
                .str()),
        inputs);
  }
  void bulk_copy_out(ArrayRef<gpu::BulkBox> boxes) override {
    for (const gpu::BulkBox& box : boxes) {
      const std::size_t rank = box.coordinates.size();
      run(by_one_lane(
              llvm::formatv("cp.async.bulk.tensor.{0}d.global.shared::cta.bulk_group [$1, {{{1}}], [$0];",
                            rank, operand_list(2, rank))
                  .str()),
          box_operands(box));
    }
    run("cp.async.bulk.commit_group;");
  }
  void drain_bulk_copies() override { run("cp.async.bulk.wait_group.read 0;"); }

 private:
  void run(std::string text, Values inputs = {}) {
    Ptx{.text = std::move(text), .inputs = std::move(inputs)}.emit(code_);
  }

  Value special_register(StringRef name, int axis) {
    return code_.intrinsic(llvm::formatv("llvm.nvvm.read.ptx.sreg.{0}.{1}", name, "xyz"[axis]).str(),
                           code_.getI32Type());
  }

  Value shuffle(StringRef mode, Value word, int lane) {
    return code_.intrinsic(("llvm.nvvm.shfl.sync." + mode + ".i32").str(), code_.getI32Type(),
                           {code_.i32(-1), word, code_.i32(lane), code_.i32(warp_size - 1)});
  }

  /// PTX has no 8-bit registers.
  Values in_registers(const Values& packet) {
    return packet.front().getType().isInteger(8) ? Values{code_.zero_extend(packet.front(), 16)} : packet;
  }

  Values box_operands(const gpu::BulkBox& box) {
    Values operands = {code_.add(box.address.base, box.address.offset),
                       threads_.function.getArgument(threads_.launch.argument_count + box.tensor_map)};
    operands.append(box.coordinates);
    return operands;
  }

  gpu::Threads& threads_;
  Code& code_;
  Values last_product_;
  int computing_registers_ = 0;  ///< 0 if every warp keeps what it starts with.
};

class Hopper final : public gpu::Architecture {
 public:
  int64_t shared_bytes() const override { return int64_t{227} * 1024; }

  std::optional<gpu::MatrixPlan> plan_dot(const gpu::DotShape& shape) const override {
    const std::optional<WgmmaPlan> plan = plan_wgmma(shape);
    return plan ? std::optional(plan->describe(shape)) : std::nullopt;
  }

  std::unique_ptr<gpu::Instructions> instructions(gpu::Threads& threads) const override {
    return std::make_unique<HopperInstructions>(threads);
  }
};

}  // namespace

const gpu::Architecture& hopper() {
  static const Hopper architecture;
  return architecture;
}

}  // namespace tilewright::compiler::nvidia
